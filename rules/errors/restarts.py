"""Handlers around `next(batches)` in a training loop, which are meant for the end of an epoch."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.errors.handlers import Handler
from loadaudit.rules.errors.samples import variable
from loadaudit.rules.loading.loaders import loader_of
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import iterated_by, with_helpers
from loadaudit.rules.model.values import Call, Frame, Value
from loadaudit.rules.syntax.scope import last_word, receiver_of, walk

_MAX_WRAPPERS = 4


def takes_error_for_end_of_epoch(handler: Handler) -> bool:
    """Whether a catch-all answers any failure of a loader by starting it again, or by going on in silence."""
    if not handler.is_broad or handler.caught_before & knowledge.END_OF_DATA:
        return False
    model, frame = handler.model, handler.frame
    for iterator in _advanced(handler):
        if _starts_again(handler, iterator):
            # Such a handler may well log that an epoch has ended. That tells nobody of the error.
            shows_error = model.calls_in(frame, knowledge.SHOWS_TRACEBACK, walk(*handler.body))
            return not (handler.raises or handler.forwards or shows_error)
        if any(_draws_from_loader(model, each, _MAX_WRAPPERS) for each in model.values(iterator, frame)):
            return handler.is_silent
    return False


def _advanced(handler: Handler) -> list[ast.expr]:
    """The iterators whose end the handler would take."""
    found = []
    for call in handler.model.calls_in(handler.frame, knowledge.ADVANCES | knowledge.OLD_ADVANCES, handler.guarded):
        node = call.node
        iterator = node.args[0] if len(node.args) == 1 else None if node.args else receiver_of(node)
        is_own = handler.scope.enclosing(node, ast.Try, type(handler.statement)) is handler.statement
        if iterator and is_own and variable(iterator, handler.scope):
            found.append(iterator)
    return found


def _starts_again(handler: Handler, iterator: ast.expr) -> bool:
    """Whether the handler, or a method that it calls, puts a new iterator in the place of this one."""
    model, frame = handler.model, handler.frame
    name = variable(iterator, handler.scope)
    assignments = [(target, value, frame) for target, value in handler.assigned]
    if name.startswith("."):
        calls = (node for node in walk(*handler.body) if isinstance(node, ast.Call))
        helpers = with_helpers(model, [each for node in calls for each in model.callees(node, frame)], 1)
        for helper in (each for each in helpers if each.receiver == frame.receiver):
            assignments += [(target, value, helper) for target, value in helper.scope.assignments]
    return any(
        variable(target, where.scope) == name and _is_new_iterator(model, value, where)
        for target, value, where in assignments
    )


def _is_new_iterator(model: Model, node: ast.expr, frame: Frame) -> bool:
    calls = (value for value in model.values(node, frame) if isinstance(value, Call))
    return any(call.name in knowledge.STARTS_ITERATING or last_word(call.node.func) == "__iter__" for call in calls)


def _draws_from_loader(model: Model, value: Value, depth: int) -> bool:
    for origin in origins(model, [value]):
        if loader_of(model, origin):
            return True
        if depth and isinstance(origin, Call) and origin.name in knowledge.ITERATOR_TOOLS:
            sources = model.each(iterated_by(origin), origin.frame)
            if any(_draws_from_loader(model, each, depth - 1) for each in sources):
                return True
    return False
