"""The calls that would have made a loader, had the program gone on from where a run left it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from loadaudit.rules.loading.loaders import loaders_at
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Frame
from loadaudit.rules.syntax.scope import Scope, end_of
from loadaudit.rules.tuning.program import Line, Program

_MAX_HELPERS = 2


def loaders_ahead(program: Program, running: Iterable[Line], made: Collection[Line]) -> list[tuple[str, int]]:
    """`running` is the stack on which the training loop began, and `made` has every line that has made a loader."""
    model, has_made = program.model, {(each.path, each.line) for each in made}
    found = set()
    for line in running:
        scope = program.scope_of(line)
        for node in _calls_ahead(scope, line.line) if scope else ():
            is_new = has_made.isdisjoint((line.path, each) for each in (node.lineno, end_of(node.func)[0]))
            if scope and is_new and _makes_loader(model, node, model.frame(scope), _MAX_HELPERS):
                found.add((line.path, node.lineno))
    return sorted(found)


def _calls_ahead(scope: Scope, line: int) -> Iterator[ast.Call]:
    """Those after the line or in a loop around it, but not in the branch that was not taken."""
    start = min((loop.lineno for loop in scope.loops if _spans([loop], line)), default=line)
    untaken = [each.orelse for each in scope.find(ast.If) if _spans(each.body, line)]
    for node in scope.calls:
        if start <= node.lineno != line and not any(_spans(block, node.lineno) for block in untaken):
            yield node


def _spans(block: Iterable[ast.stmt], line: int) -> bool:
    return any(each.lineno <= line <= end_of(each)[0] for each in block)


def _makes_loader(model: Model, node: ast.Call, frame: Frame, helpers: int) -> bool:
    if loaders_at(model, node, frame):
        return True
    inner = ((call, each) for each in model.callees(node, frame) if helpers for call in each.scope.calls)
    return any(_makes_loader(model, call, each, helpers - 1) for call, each in inner)
