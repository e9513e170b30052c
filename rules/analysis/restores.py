"""Whether control can leave between a patch and its restore, and the `finally` that would mend that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loadaudit.rules.analysis.flow import Exit
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.roles import is_always_resumed, is_context_manager
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.fixes import Fix

_CANNOT_FAIL = {
    "append", "callable", "debug", "dict", "get", "getattr", "hasattr", "info", "isinstance", "issubclass", "items",
    "len", "list", "partial", "perf_counter", "print", "set", "setattr", "time", "type", "warn", "warning", "wraps",
}  # fmt: skip


@dataclass(frozen=True)
class Gap:
    related: tuple[Place, ...]
    fix: Fix | None = None


@dataclass(frozen=True)
class Patch:
    """A patch that can outlive its use. With no `gap`, nothing ever restores it."""

    node: cst.CSTNode
    name: str
    gap: Gap | None = None


def gap_before(
    site: Site,
    patch: cst.CSTNode,
    restores: Sequence[cst.CSTNode],
    bookkeeping: Sequence[cst.CSTNode],
    errors_only: bool = False,
) -> Gap | None:
    """`bookkeeping` are the other patches and restores nearby, which are trusted not to fail."""
    flow = site.flow
    trusted = {flow.statement(node) for node in (*bookkeeping, *restores)}
    conditions = {site.code(condition.test) for condition in site.conditions(patch)}

    def releases(statement: cst.CSTNode) -> bool:
        held = [restore for restore in restores if site.holds(statement, restore)]
        if not held or any(flow.evaluates(statement, restore) for restore in held):
            return bool(held)
        if site.holds(statement, patch):
            return False
        if isinstance(statement, cst.For):
            return not any(can_raise(inner) for inner in site.find(cst.Expr, statement))
        if not isinstance(statement, cst.If):
            return False
        # A test of the saved value, or the patch's own test again, holds whenever the patch was made.
        saved = {site.code(part) for restore in held for part in site.references(flow.statement(restore))}
        tested = {site.code(part) for part in site.references(statement.test)} - {"self", "None"}
        return bool(saved & tested or site.code(statement.test) in conditions or site.enclosing(statement, cst.Finally))

    def can_raise(statement: cst.CSTNode) -> bool:
        if statement in trusted:
            return False
        if flow.pauses(statement):
            return not is_always_resumed(site.scope)
        loops_over_data = isinstance(statement, cst.For) and not any(site.holds(statement, node) for node in trusted)
        return loops_over_data or any(
            site.words(part) - _CANNOT_FAIL or site.has(part, cst.Await, cst.Assert, cst.Import, cst.ImportFrom)
            for part in flow.head(statement)
        )

    if errors_only:
        in_try = (each for each in flow.after(patch) if can_raise(each) and not site.enclosing(each, cst.Try))
        failing = next(in_try, None)
        return Gap((site.place(failing, "an error here leaves no object to undo it"),)) if failing else None
    escape = flow.escape(patch, releases, can_raise)
    if escape is None:
        return None
    reason = escape.via.value
    if escape.via is Exit.GENERATOR_CLOSE and is_context_manager(site.scope):
        reason = "an error in the `with` block is raised here and skips it"
    related = site.place(restores[-1], "it is restored here"), site.place(escape.node, reason)
    return Gap(related, _into_finally(site, patch, restores, trusted))


def _into_finally(
    site: Site, patch: cst.CSTNode, restores: Sequence[cst.CSTNode], trusted: set[cst.CSTNode]
) -> Fix | None:
    block, start = site.siblings(patch)
    restore_block, split = site.siblings(restores[0])
    if len(restores) > 1 or restore_block is not block or split <= start:
        return None

    def is_bookkeeping(line: cst.CSTNode) -> bool:
        return isinstance(line, cst.SimpleStatementLine) and all(small in trusted for small in line.body)

    if not (is_bookkeeping(block[start]) and is_bookkeeping(block[split])):
        return None
    first = next((index for index in range(start, split) if not is_bookkeeping(block[index])), split)
    last = split
    while split > first and is_bookkeeping(block[split - 1]):
        split -= 1
    while last + 1 < len(block) and is_bookkeeping(block[last + 1]):
        last += 1
    assigned = {site.code(target) for line in block[first:split] for target, _ in site.assignments(line)}
    needed = {site.code(part) for line in block[split : last + 1] for part in site.references(line)}
    # A nested definition is blanked in this tree, so the line on which it starts is not known.
    hides_definition = any(
        site.has(block[index], cst.Pass) for index in (first,) if isinstance(block[index], cst.SimpleStatementLine)
    )
    if first == split or assigned & needed or hides_definition:
        return None
    safe = not any(_may_skip_on_purpose(site, line) for line in block[first:split])
    return Fix("finally", site.line(block[first]), site.line(block[last]), site.line(block[split]), safe)


def _may_skip_on_purpose(site: Site, line: cst.CSTNode) -> bool:
    """Whether the statement can leave its block other than by an error, and so may mean to keep the patch."""
    if site.has(line, cst.Return) or (site.has(line, cst.Yield) and not is_context_manager(site.scope)):
        return True
    loops = (
        site.enclosing(jump, cst.For, cst.While) for kind in (cst.Break, cst.Continue) for jump in site.find(kind, line)
    )
    return any(loop is None or not site.holds(line, loop) for loop in loops)
