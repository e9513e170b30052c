"""Whether a call on the way to the tuned loader makes other loaders too, in this script or in another."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from loadaudit.auditor.system.paths import shown
from loadaudit.rules.syntax.scope import Scope, operands
from loadaudit.rules.tuning.calls import Link, repeats_for_others, scripts_that_share, uses_of
from loadaudit.rules.tuning.program import Line, Program, Spot


class Sharing:
    """A `depth` counts the callers outwards from the loader's constructor. Each answer is a reason, or None."""

    def __init__(
        self, program: Program, made: Sequence[Line], links: Sequence[Link], ran: Sequence[str], is_factory: bool
    ) -> None:
        self._program, self._made, self._links, self._ran, self._is_factory = program, made, links, ran, is_factory

    def _scopes_from(self, depth: int) -> list[tuple[int, Scope]]:
        found = [(own, self._program.scope_of(self._made[own])) for own in range(depth, len(self._made))]
        return [(own, scope) for own, scope in found if scope]

    def why_it_repeats(self, depth: int) -> str | None:
        """No argument can single out one round of a loop."""
        for own, scope in self._scopes_from(depth):
            line = self._made[own]
            if repeats_for_others(scope, line.line, self._links[own].node if own < len(self._links) else None):
                return f"{shown(line.path)}:{line.line} makes one for each item of its loop"
        return None

    def why_shared(self, depth: int) -> str | None:
        for own, scope in self._scopes_from(depth):
            if scope.is_function and (others := self._other_uses(own, scope)):
                return f"{shown(others[0].scope.source.path)}:{others[0].node.lineno} uses `{scope.name}` too"
            is_factorys_own = self._is_factory and own == len(self._made) - 1
            scripts = scripts_that_share(self._program, scope, self._made[own].line, self._ran)
            if not is_factorys_own and (script := next(scripts, None)):
                return f"{shown(script)} reaches the same call"
        return None

    def is_called_bare(self, depth: int) -> bool:
        """Whether this is the factory itself, so that its defaults are what the run has used."""
        return self._is_factory and depth == len(self._made) - 1 and self.why_shared(depth) is None

    def _other_uses(self, depth: int, function: Scope) -> list[Spot]:
        uses = list(uses_of(self._program, function))
        if depth + 1 < len(self._made):
            caller = self._made[depth + 1]
            own = [each for each in uses if _is_on(each, caller)][:1]
        elif self._is_factory:  # The training script calls it as we do.
            own = [each for each in uses if _is_called_without_arguments(each)]
        else:  # A library calls it, as a launcher of processes does.
            own = [each for each in uses if each.scope.source.path in self._ran][:1]
        return [each for each in uses if each not in own]


def _is_on(spot: Spot, line: Line) -> bool:
    """Whether the use is in the call that the line runs, as its callee or as an argument."""
    call = spot.scope.enclosing(spot.node, ast.Call) or spot.node
    return spot.scope.source.path == line.path and call.lineno <= line.line <= (call.end_lineno or call.lineno)


def _is_called_without_arguments(spot: Spot) -> bool:
    parent = spot.scope.parents.get(spot.node)
    return isinstance(parent, ast.Call) and parent.func is spot.node and not operands(parent)
