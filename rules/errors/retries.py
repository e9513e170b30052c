"""Loops that try again after an error, and whether anything makes them give up."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.errors.handlers import YIELDS, Handler
from loadaudit.rules.errors.samples import variable, variables
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.syntax.scope import constant, is_endless, last_word, receiver_of, walk

_EXITS = (ast.Raise, ast.Return, ast.Break, ast.Assert)
_CHANGES_CONTAINER = (knowledge.ADDS_ITEM | knowledge.EVICTIONS | knowledge.REMOVALS).words


def retries_for_ever(handler: Handler) -> bool:
    """Whether the loop around a catch-all goes round for as long as the guarded work fails."""
    loop = handler.loop
    if loop is None or not handler.is_broad or handler.has(*_EXITS, *YIELDS):
        return False
    if not _ends_only_on_success(handler, loop) or not handler.work or _reads_a_source_that_ends(handler):
        return False
    progress = _progress_of(handler, loop)
    tests = [loop.test] if isinstance(loop, ast.While) else []
    for leaving in (node for node in walk(*loop.body) if isinstance(node, _EXITS)):
        own_tests = [test for test, _ in handler.scope.conditions(leaving) if test.lineno > loop.lineno]
        if not own_tests and _follows_failure(handler, leaving):
            return False
        tests += own_tests
    if progress & variables(tests, handler.scope) or handler.model.calls_in(
        handler.frame, knowledge.CLOCKS, walk(*tests)
    ):
        return False
    return not _helper_gives_up(handler, loop)


def _ends_only_on_success(handler: Handler, loop: ast.For | ast.AsyncFor | ast.While) -> bool:
    """An endless loop, or one whose test looks only at what the guarded block sets when it works."""
    scope = handler.scope
    if not isinstance(loop, ast.While):
        counters = handler.model.calls_in(handler.frame, knowledge.ENDLESS_COUNTERS, [loop.iter])
        return bool(counters)
    if is_endless(loop):
        return True
    if any(isinstance(node, ast.Call) and last_word(node.func) != "len" for node in walk(loop.test)):
        return False
    tested = variables([loop.test], scope)
    on_success = [*handler.statement.body, *getattr(handler.statement, "orelse", ())]
    results = {variable(target, scope) for target, _ in scope.assignments_in(on_success)}
    results |= set(_containers_changed(handler, list(walk(*on_success))))
    stand_ins = {variable(target, scope) for target, value in handler.assigned if constant(value) is not None}
    stand_ins -= {variable(target, scope) for target, value in handler.assigned if _keeps_waiting(value, loop.test)}
    return bool(tested & results) and not tested & stand_ins


def _keeps_waiting(value: ast.expr, test: ast.expr) -> bool:
    """As `done = False` does in `while not done`, and `failed = True` in `while failed`."""
    return constant(value) is (not isinstance(test, ast.UnaryOp))


def _reads_a_source_that_ends(handler: Handler) -> bool:
    """An iterator or a queue has its own way to end the loop, and what it raises is no failed fetch."""
    calls = handler.model.calls_in(handler.frame, knowledge.ADVANCES | knowledge.RECEIVES, handler.guarded)
    return any(call.name in knowledge.ADVANCES or not call.node.args for call in calls)


def _follows_failure(handler: Handler, statement: ast.AST) -> bool:
    """Whether the statement runs in a round in which the handler has taken an error."""
    around = [(outer, inner) for outer, inner in handler.scope.ancestors(statement) if outer is handler.statement]
    if around:
        return around[0][1] in getattr(handler.statement, "finalbody", ())
    is_above = getattr(statement, "lineno", 0) < handler.statement.lineno
    return is_above or not (handler.body and isinstance(handler.body[-1], ast.Continue))


def _progress_of(handler: Handler, loop: ast.For | ast.AsyncFor | ast.While) -> set[str]:
    """The variables that count the rounds or the time, also the rounds that fail."""
    scope = handler.scope
    on_success = set(walk(*handler.statement.body[1:], *getattr(handler.statement, "orelse", ())))
    first_work = min(node.lineno for node in handler.work)
    nodes = [node for node in walk(*loop.body) if node not in on_success or getattr(node, "lineno", 0) < first_work]
    found = set() if isinstance(loop, ast.While) else variables([loop.target], scope)
    changed = set(nodes)
    assignments = [(target, value) for target, value in scope.assignments_in(loop.body) if target in changed]
    for target, value in assignments:
        is_time = handler.model.calls_in(handler.frame, knowledge.CLOCKS, walk(value))
        if is_time or (isinstance(value, ast.BinOp) and variable(target, scope) in variables([value], scope)):
            found.add(variable(target, scope))
    found.update(_containers_changed(handler, [node for node in nodes if node not in handler.guarded]))
    derived = (
        target for target, value in assignments if target not in handler.guarded and found & variables([value], scope)
    )
    return (found | {variable(target, scope) for target in derived}) - {""}


def _containers_changed(handler: Handler, nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Call) and last_word(node.func) in _CHANGES_CONTAINER and (on := receiver_of(node)):
            yield variable(on, handler.scope)


def _helper_gives_up(handler: Handler, loop: ast.AST) -> bool:
    """Whether something that the loop calls outside the guarded block can end it, as a count of failures does."""
    model, frame, guarded = handler.model, handler.frame, set(handler.guarded)
    calls = [node for node in walk(loop) if isinstance(node, ast.Call) and node not in guarded]
    if model.calls_in(frame, knowledge.EXITS | knowledge.ADVANCES | knowledge.EVICTIONS, calls):
        return True
    helpers = with_helpers(model, [each for node in calls for each in model.callees(node, frame)], 1)
    if any(each.scope.find(ast.Raise, ast.Assert) for each in helpers):
        return True
    # A function that the dataset was given for its errors may raise them.
    name = getattr(handler.node, "name", None)
    for node in calls:
        takes_error = any(isinstance(each, ast.Name) and each.id == name for each in node.args)
        is_known = model.callees(node, frame) or model.is_call_to(node, frame, knowledge.TAKES_ERROR_AS_TEXT)
        if takes_error and not is_known:
            return True
    return False
