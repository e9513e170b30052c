"""Whether control can leave between a patch and its restore, and the `finally` that would fix that."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from loadaudit.rules import knowledge
from loadaudit.rules.engine.fixes import Fix
from loadaudit.rules.engine.flow import Exit
from loadaudit.rules.engine.site import Place, Site
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import Scope


@dataclass(frozen=True)
class Gap:
    related: tuple[Place, ...]
    fix: Fix | None = None


class Effect(Enum):
    """What a write does to the guarded package."""

    REPLACES = "the attribute was there"
    ADDS = "the attribute is new"
    SETS = "it is not known which"


@dataclass(frozen=True)
class Patch:
    """A patch that can outlive its use. With no `gap`, nothing ever restores it."""

    scope: Scope
    node: ast.expr
    name: str
    gap: Gap | None = None
    effect: Effect = Effect.REPLACES


class Window:
    """The stretch of a scope in which a patch is in force."""

    def __init__(
        self,
        site: Site,
        patch: ast.expr,
        restores: Sequence[ast.expr],
        patches: Sequence[ast.expr],
        undos: Sequence[ast.expr] = (),
    ) -> None:
        """`patches` and `undos` are the other changes nearby, which are trusted not to fail."""
        self._site, self._patch, self._restores = site, site.node(patch), [site.node(each) for each in restores]
        self._undoing = site.statements([*restores, *undos])
        self._trusted = site.statements(patches) | self._undoing
        self._conditions = {site.code(site.node(test)) for test, outcome in site.scope.conditions(patch) if outcome}
        calls = (
            node for node in site.scope.calls if not site.model.is_call_to(node, site.frame, knowledge.CANNOT_FAIL)
        )
        self._failing = site.statements(calls)
        self._is_context = site.model.is_decorated(site.scope, knowledge.CONTEXT_DECORATORS)

    def gap(self) -> Gap | None:
        site = self._site
        escape = site.flow.escape(self._patch, self._releases, self._can_raise)
        if escape is None:
            return None
        reason = escape.via.value
        if escape.via is Exit.GENERATOR_CLOSE and self._is_context:
            reason = "an error in the `with` block is raised here and skips it"
        related = site.place(self._restores[-1], "it is restored here"), site.place(escape.node, reason)
        return Gap(related, self._into_finally())

    def gap_in_constructor(self) -> Gap | None:
        site = self._site
        unguarded = (
            each for each in site.flow.after(self._patch) if self._can_raise(each) and not site.enclosing(each, cst.Try)
        )
        failing = next(unguarded, None)
        return Gap((site.place(failing, "an error here leaves no object to undo it"),)) if failing else None

    def _releases(self, statement: cst.CSTNode) -> bool:
        site = self._site
        held = [restore for restore in self._restores if site.holds(statement, restore)]
        if not held or any(site.flow.evaluates(statement, restore) for restore in held):
            return bool(held)
        if site.holds(statement, self._patch):
            return False
        if isinstance(statement, cst.For):
            return not any(self._can_raise(inner) for inner in site.find(cst.Expr, statement))
        if not isinstance(statement, cst.If):
            return False
        # A test of the saved value, or the patch's own test again, holds whenever the patch was made.
        saved = {part for restore in held for part in site.references(site.statement(restore))}
        tested = site.references(statement.test) - {site.scope.receiver, "None"}
        return bool(
            saved & tested or site.code(statement.test) in self._conditions or site.enclosing(statement, cst.Finally)
        )

    def _can_raise(self, statement: cst.CSTNode) -> bool:
        site = self._site
        if statement in self._trusted:
            return False
        if site.flow.pauses(statement):
            return not site.model.is_decorated(site.scope, knowledge.ALWAYS_RESUMED)
        loops_over_data = isinstance(statement, cst.For) and not any(
            site.holds(statement, node) for node in self._trusted
        )
        waits = any(site.has(part, cst.Await, cst.Assert, cst.Import, cst.ImportFrom) for part in site.head(statement))
        return loops_over_data or waits or statement in self._failing

    def _into_finally(self) -> Fix | None:
        site = self._site
        block, start = site.siblings(self._patch)
        restore_block, split = site.siblings(self._restores[0])
        if len(self._restores) > 1 or restore_block is not block or split <= start:
            return None
        if not (_consists_of(block[start], self._trusted) and _consists_of(block[split], self._undoing)):
            return None
        first = next((index for index in range(start, split) if not _consists_of(block[index], self._trusted)), split)
        last = split
        while split > first and _consists_of(block[split - 1], self._undoing):
            split -= 1
        while last + 1 < len(block) and _consists_of(block[last + 1], self._undoing):
            last += 1
        lines = range(site.line(block[first]), site.line(block[split]))
        assigned = {site.code(site.node(target)) for target, _ in site.scope.assignments if target.lineno in lines}
        needed = {part for line in block[split : last + 1] for part in site.references(line)}
        # A nested definition is blanked in this tree, so the line on which it starts is not known.
        hides_definition = isinstance(block[first], cst.SimpleStatementLine) and site.has(block[first], cst.Pass)
        if first == split or assigned & needed or hides_definition:
            return None
        is_safe = not any(map(self._may_skip_on_purpose, block[first:split]))
        return Fix("finally", lines.start, site.line(block[last]), lines.stop, is_safe)

    def _may_skip_on_purpose(self, line: cst.CSTNode) -> bool:
        """Whether the statement can leave its block other than by an error, and so may mean to keep the patch."""
        site = self._site
        if site.has(line, cst.Return) or (site.has(line, cst.Yield) and not self._is_context):
            return True
        jumps: list[cst.CSTNode] = [*site.find(cst.Break, line), *site.find(cst.Continue, line)]
        loops = (site.enclosing(jump, cst.For, cst.While) for jump in jumps)
        return any(loop is None or not site.holds(line, loop) for loop in loops)


def _consists_of(line: cst.CSTNode, statements: set[cst.CSTNode]) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and all(small in statements for small in line.body)
