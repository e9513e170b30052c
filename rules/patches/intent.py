"""Whether a patch is plainly meant to stay."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import callers
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import MAX_HOPS
from loadaudit.rules.syntax.scope import Scope, constant, last_word, receiver_of, root_of, walk


def is_applied_once(model: Model, node: ast.AST, scope: Scope) -> bool:
    """Whether the node runs at import, or under a flag that lets it run once, here or in every caller."""
    if not scope.is_function or _is_under_flag(model, node, scope):
        return True
    return _is_called_once(model, scope, 0)


@remembered
def _is_called_once(model: Model, function: Scope, hops: int) -> bool:
    if model.is_decorated(function, knowledge.CACHES):
        return True
    calls = [frame.call for frame in callers(model, function) if frame.call] if hops < MAX_HOPS else []
    return bool(calls) and all(_runs_once(model, call.written, call.frame.scope, hops) for call in calls)


def _runs_once(model: Model, call: ast.AST, caller: Scope, hops: int) -> bool:
    if not caller.is_function:
        # All of a script runs below its `main()`, which shows nothing about a patch that is made deep inside it.
        tested = walk(*(test for test, _ in caller.conditions(call)))
        return not hops or all(last_word(each) != "__name__" for each in tested)
    if _is_under_flag(model, call, caller):
        return True
    return _is_called_once(model, caller, hops + 1)


def _is_under_flag(model: Model, node: ast.AST, function: Scope) -> bool:
    """Whether a test on the way to the node asks for something that the function itself leaves behind."""
    flags = _flags_set_by(model, function)
    tested = walk(*(test for test, _ in function.conditions(node))) if flags else ()
    return any((last_word(each) or constant(each)) in flags for each in tested)


@remembered
def _flags_set_by(model: Model, function: Scope) -> set[object]:
    """The names of the globals, markers and lists in which the function can note that it has run."""
    found: set[object] = set()
    for target, value in function.assignments:
        if isinstance(target, ast.Name):
            if target.id in function.outer_names and constant(value) not in (None, False):
                found.add(target.id)
        elif constant(value) is True:
            found.add(constant(target.slice) if isinstance(target, ast.Subscript) else last_word(target))
    for call in function.calls:
        word, container = last_word(call.func), receiver_of(call)
        if word == "setattr" and call.args[2:] and constant(call.args[2]) is True:
            found.add(last_word(call.args[1]) or constant(call.args[1]))
        elif word in knowledge.ADDS_ITEM.words and container and _is_global(container, function):
            found.add(last_word(container))
    return found - {..., ""}


def _is_global(node: ast.expr, function: Scope) -> bool:
    root = root_of(node)
    return isinstance(root, ast.Name) and function.binder(root.id) is function.module
