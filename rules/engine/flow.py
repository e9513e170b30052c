"""Control flow in one scope. Its main question: can control leave without a release?"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from loadaudit.rules.engine.tree import Tree
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.lazy import cst

Test = Callable[["cst.CSTNode"], bool]


class Exit(Enum):
    RETURN = "this path returns first"
    ERROR = "an error here skips it"
    GENERATOR_CLOSE = "the consumer can stop here"


@dataclass(frozen=True)
class Escape:
    via: Exit
    node: cst.CSTNode


@dataclass(eq=False)
class _Step:
    """A simple statement, or the head of a compound one. Junctions and the exit have no node."""

    node: cst.CSTNode | None = None
    following: list[_Step] = field(default_factory=list)
    on_error: _Step | None = None
    on_close: _Step | None = None


@dataclass(frozen=True)
class _Targets:
    returns: _Step
    errors: _Step
    closes: _Step
    breaks: _Step
    continues: _Step


def _never(node: cst.CSTNode) -> bool:
    return False


class Flow:
    def __init__(self, tree: Tree, caught: dict[cst.CSTNode, set[str]]) -> None:
        """`caught` has the names of the classes that each handler catches."""
        self._tree, self._caught = tree, caught
        self._steps: dict[cst.CSTNode, list[_Step]] = defaultdict(list)
        self._finals: dict[tuple[cst.Finally, _Step, _Targets], _Step] = {}
        self._exit = leave = _Step()
        self._block(tree.body, leave, _Targets(leave, leave, leave, leave, leave))

    def statement(self, node: cst.CSTNode) -> cst.CSTNode:
        """The simple statement or compound head that runs the node."""
        return next(outer for outer in (node, *self._tree.ancestors(node)) if outer in self._steps)

    def evaluates(self, statement: cst.CSTNode, node: cst.CSTNode) -> bool:
        return any(self._tree.holds(part, node) for part in self._tree.head(statement))

    def reaches(self, start: cst.CSTNode, goal: cst.CSTNode, until: Test = _never) -> bool:
        """Whether `goal` can run after `start`, also by way of an error."""
        return self.statement(goal) in self.after(start, until, lambda statement: True)

    def after(self, start: cst.CSTNode, until: Test = _never, can_raise: Test = _never) -> list[cst.CSTNode]:
        """The statements that can run after `start`, up to and including those that `until` accepts."""
        return [step.node for step, _ in self._search(self._successors(start), until, can_raise) if step.node]

    def escape(self, start: cst.CSTNode, releases: Test, can_raise: Test = _never) -> Escape | None:
        """A way out after `start` that passes no release, by return, or by an error where `can_raise` allows one."""
        return self._way_out(self._successors(start), releases, can_raise)

    def escape_on_close(self, start: cst.CSTNode, releases: Test) -> Escape | None:
        """A `yield` after `start` at which closing the generator passes no release."""
        for step, _ in self._search(self._successors(start), releases, _never):
            if step.node and step.on_close and not releases(step.node) and self.closing_skips(step.node, releases):
                return Escape(Exit.GENERATOR_CLOSE, step.node)
        return None

    def closing_skips(self, pause: cst.CSTNode, releases: Test) -> bool:
        starts = [(step.on_close, Escape(Exit.GENERATOR_CLOSE, pause)) for step in self._steps[pause] if step.on_close]
        return self._way_out(starts, releases, _never) is not None

    def pauses(self, statement: cst.CSTNode) -> bool:
        return any(self._tree.has(part, cst.Yield) for part in self._tree.head(statement))

    def _successors(self, start: cst.CSTNode) -> list[tuple[_Step, Escape]]:
        statement = self.statement(start)
        reason = Escape(Exit.RETURN, statement)
        return [(following, reason) for step in self._steps[statement] for following in step.following]

    def _way_out(self, starts: Iterable[tuple[_Step, Escape]], releases: Test, can_raise: Test) -> Escape | None:
        return next((why for step, why in self._search(starts, releases, can_raise) if step is self._exit), None)

    def _search(
        self, starts: Iterable[tuple[_Step, Escape]], stops: Test, can_raise: Test
    ) -> Iterator[tuple[_Step, Escape]]:
        pending, seen = deque(starts), set()
        while pending:
            step, why = pending.popleft()
            if step in seen:
                continue
            spend(4)
            seen.add(step)
            yield step, why
            node = step.node
            if node and stops(node):
                continue
            ordinary = why.via is Exit.RETURN
            if node and ordinary:
                why = Escape(Exit.ERROR if isinstance(node, cst.Raise) else Exit.RETURN, node)
            pending.extend((following, why) for following in step.following)
            # A second failure while the first is being cleaned up is not worth a finding.
            if node and ordinary and step.on_error and can_raise(node):
                via = Exit.GENERATOR_CLOSE if step.on_close else Exit.ERROR
                pending.append((step.on_error, Escape(via, node)))

    def _step(self, node: cst.CSTNode, following: list[_Step], targets: _Targets) -> _Step:
        spend(10)
        step = _Step(node, following, targets.errors, targets.closes if self.pauses(node) else None)
        self._steps[node].append(step)
        return step

    def _block(self, statements: Sequence[cst.CSTNode], after: _Step, targets: _Targets) -> _Step:
        for statement in reversed(statements):
            after = self._statement(statement, after, targets)
        return after

    def _statement(self, node: cst.CSTNode | None, after: _Step, targets: _Targets) -> _Step:
        match node:
            case None:
                return after
            case cst.SimpleStatementLine() | cst.SimpleStatementSuite() | cst.IndentedBlock():
                return self._block(node.body, after, targets)
            case cst.Else():
                return self._statement(node.body, after, targets)
            case cst.If():
                following = [self._statement(branch, after, targets) for branch in (node.body, node.orelse)]
            case cst.Match():
                following = [*(self._statement(case.body, after, targets) for case in node.cases), after]
            case cst.With():
                following = [self._statement(node.body, after, targets)]
            case cst.For() | cst.While():
                return self._loop(node, after, targets)
            case cst.Try() | cst.TryStar():
                return self._try(node, after, targets)
            case cst.Return():
                following = [targets.returns]
            case cst.Raise():
                following = [targets.errors]
            case cst.Break():
                following = [targets.breaks]
            case cst.Continue():
                following = [targets.continues]
            case _:
                following = [after]
        return self._step(node, following, targets)

    def _loop(self, loop: cst.For | cst.While, after: _Step, targets: _Targets) -> _Step:
        head = self._step(loop, [], targets)
        head.following.append(self._statement(loop.body, head, replace(targets, breaks=after, continues=head)))
        ending = self._statement(loop.orelse, after, targets)
        if not (isinstance(loop, cst.While) and self._tree.code(loop.test) in ("True", "(True)", "1", "(1)")):
            head.following.append(ending)
        return head

    def _try(self, node: cst.Try | cst.TryStar, after: _Step, outer: _Targets) -> _Step:
        targets = outer
        if final := node.finalbody:
            after = self._finally(final, after, outer)
            ways = (outer.returns, outer.errors, outer.closes, outer.breaks, outer.continues)
            targets = _Targets(*(self._finally(final, way, outer) for way in ways))
        errors, closes = _Step(), None
        catches_all = False
        for handler in node.handlers:
            entry = self._step(handler, [self._statement(handler.body, after, targets)], targets)
            caught = self._caught.get(handler, set())
            if caught != {"GeneratorExit"}:
                errors.following.append(entry)
            if closes is None and caught & {"BaseException", "GeneratorExit"}:
                closes = entry
            catches_all = catches_all or "BaseException" in caught
        if not catches_all:
            errors.following.append(targets.errors)
        inner = replace(targets, errors=errors, closes=closes or targets.closes)
        return self._statement(node.body, self._statement(node.orelse, after, targets), inner)

    def _finally(self, final: cst.Finally, then: _Step, targets: _Targets) -> _Step:
        """One copy of the block for each way it can go on."""
        if (final, then, targets) not in self._finals:
            self._finals[final, then, targets] = self._statement(final.body, then, targets)
        return self._finals[final, then, targets]
