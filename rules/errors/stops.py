"""Where a `StopIteration` that is raised ends up."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.errors.handlers import Handler, handlers_in
from loadaudit.rules.loading.datasets import loaders_of
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import callers
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import MAX_HOPS, family
from loadaudit.rules.syntax.scope import Scope, last_word, walk

_STOP = "StopIteration"


def stops_in(model: Model, module: Scope) -> Iterator[tuple[ast.Raise, Scope]]:
    """The statements that raise `StopIteration`, or raise it again."""
    if model.gated and _STOP not in module.source.text:
        return
    for scope in (each for each in module.scopes if each.is_function):
        frame = model.frame(scope)
        for statement in scope.find(ast.Raise):
            if statement.exc is None:
                clause = scope.enclosing(statement, ast.ExceptHandler)
                is_stop = clause is not None and caught_by(model, clause.type, frame) == {_STOP}
            else:
                named = statement.exc.func if isinstance(statement.exc, ast.Call) else statement.exc
                is_stop = any(model.inherits(each, knowledge.STOPS) for each in model.values(named, frame))
            if is_stop:
                yield statement, scope


def fetch_left_by(model: Model, node: ast.AST, scope: Scope, hops: int = MAX_HOPS) -> Scope | None:
    """The `__getitem__` of a map-style dataset that a `StopIteration` at the node gets out of."""
    # A generator turns it into a RuntimeError, and `__next__` raises it for its own caller.
    if scope.yields or scope.name == "__next__" or _is_caught(model, node, scope) or _marks_the_end(model, node, scope):
        return None
    if scope.is_method and scope.name in knowledge.INDEXING_HOOKS:
        return scope if _serves_a_dataset(model, scope) else None
    for frame in callers(model, scope) if hops else ():
        call = frame.call
        if call and not (call.handover and call.handover.to and call.handover.to.name in knowledge.ITERATOR_TOOLS):
            fetch = fetch_left_by(model, call.written, call.frame.scope, hops - 1)
            if fetch:
                return fetch
    return None


def _is_caught(model: Model, node: ast.AST, scope: Scope) -> bool:
    for outer, inner in scope.ancestors(node):
        for handler in _handlers_by_statement(model, scope.module).get(outer, ()):
            if inner in handler.statement.body and handler.caught & {_STOP, *knowledge.BROAD}:
                return True
    return False


@remembered
def _handlers_by_statement(model: Model, module: Scope) -> dict[ast.AST, list[Handler]]:
    found: dict[ast.AST, list[Handler]] = {}
    for handler in handlers_in(model, module):
        found.setdefault(handler.statement, []).append(handler)
    return found


def _marks_the_end(model: Model, node: ast.AST, scope: Scope) -> bool:
    """Whether it answers only an index past the end, which ends a plain `for` and which no sampler asks for."""
    clause = scope.enclosing(node, ast.ExceptHandler)
    if clause and caught_by(model, clause.type, model.frame(scope)) == {"IndexError"}:
        return True
    indexes = set(scope.parameters) - {scope.receiver}
    tests = [test for test, _ in scope.conditions(node)]
    for comparison in (each for each in walk(*tests[:1]) if isinstance(each, ast.Compare)):
        sides = [comparison.left, *comparison.comparators]
        is_bound = any(isinstance(each, (ast.Gt, ast.GtE, ast.Lt, ast.LtE)) for each in comparison.ops)
        is_length = any(isinstance(each, ast.Call) and last_word(each.func) in ("len", "__len__") for each in sides)
        if (is_bound or is_length) and any(isinstance(each, ast.Name) and each.id in indexes for each in sides):
            return True
    return False


def _serves_a_dataset(model: Model, getter: Scope) -> bool:
    assert getter.parent
    for cls in family(model, getter.parent):
        if model.method(cls, getter.name) is not getter or model.inherits(cls, knowledge.ITERABLE_DATASETS):
            continue
        if model.inherits(cls, knowledge.DATASETS) or loaders_of(model, cls):
            return True
    return False
