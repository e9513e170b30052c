"""Queues, and the code that waits on one for as long as it takes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import calls_above, contexts, direct_callers, is_open
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import calls_under, with_helpers
from loadaudit.rules.model.usage import FAR_HOPS, family
from loadaudit.rules.model.values import (
    UNKNOWN,
    Call,
    Frame,
    Function,
    Instance,
    Member,
    Value,
    constant_of,
    made_by,
    name_of,
    source_of,
)
from loadaudit.rules.syntax.scope import Scope, constant, is_endless, last_word, operands, path_of, walk

_GET_WORDS = knowledge.GETS.words
_EXITS = (ast.Raise, ast.Return, ast.Break, ast.Assert)

Queues = frozenset[object]
"""What a queue may be, in a form that is the same in every frame."""


class Wait(NamedTuple):
    """A `get` that only the producer can end."""

    node: ast.expr
    scope: Scope
    polls: bool
    """It wakes up now and then, so it would see a flag."""


def queue_of(method: Value) -> object:
    """The queue whose `put` or `get` this is; None where that cannot be told."""
    return _identity(method.owner) if isinstance(method, Member) and method.owner is not UNKNOWN else None


def _identity(value: Value) -> object:
    if isinstance(value, Member) and value is not UNKNOWN:
        return _identity(value.owner), value.name
    if isinstance(value, Instance):
        return "an object"
    return value.node if isinstance(value, Call) else value


def filled_by(model: Model, work: ast.AST, frame: Frame) -> Queues:
    """The queues that a loop fills, or a call through the function that it is handed."""
    methods = [call.callee for call in calls_under(model, walk(work), frame)]
    for callback in model.each(operands(work), frame) if isinstance(work, ast.Call) else ():
        methods.append(callback)
        if isinstance(callback, Function):
            inside = model.frame(callback.scope, callback.receiver, outer=callback.outer)
            methods += [call.callee for call in calls_under(model, inside.scope.calls, inside)]
    return frozenset(filter(None, (queue_of(each) for each in methods if name_of(each) in knowledge.PUTS)))


def calls_that_call_back(model: Model, scope: Scope) -> Iterator[ast.Call]:
    """The calls outside any loop that hand a queue's `put` to code that runs it at once, for item after item."""
    frame = model.frame(scope)
    for node in scope.calls:
        callbacks = [each for each in operands(node) if isinstance(each, (ast.Name, ast.Attribute, ast.Lambda))]
        if not any(_puts(each, frame) for each in callbacks) or scope.loops_around(node):
            continue
        callees = [call.callee for call in model.calls(node, frame)]
        if not any(isinstance(each, (Scope, Function)) or name_of(each) in knowledge.CALLS_LATER for each in callees):
            yield node


def _puts(callback: ast.expr, frame: Frame) -> bool:
    words = knowledge.PUTS.words
    if isinstance(callback, ast.Name):
        bindings = frame.scope.bindings.get(callback.id, ())
        return any(isinstance(each.value, Scope) and each.value.mentions(*words) for each in bindings)
    return any(last_word(each) in words for each in walk(callback))


def waits_on(model: Model, queues: Queues, producer: Frame) -> Iterator[Wait]:
    starters = [call.frame for call in producer.chain]
    owners = [frame.receiver for frame in (producer, *starters) if isinstance(frame.receiver, Instance)]
    owners += [Instance(heir) for each in owners if not each.call for heir in family(model, each.cls)[1:]]
    starters += [each.call.frame for each in owners if each.call]
    for scope in _scopes_around(model, [producer, *starters], owners):
        gets = [each for each in scope.calls if _may_wait(each)] if scope is not producer.scope else []
        frames = [
            model.frame(scope, each)
            for each in owners
            if gets and scope.receiver and scope.parent in model.ancestors(each.cls)
        ]
        for call in gets:
            method = call.func if last_word(call.func) in _GET_WORDS else call.args[0]
            bound = contexts(model, scope, FAR_HOPS) if is_open(model.values(method, model.frame(scope))) else []
            for frame in [*frames, *bound, model.frame(scope)]:
                named = [
                    each
                    for each in model.values(method, frame)
                    if frame in frames or not isinstance(source_of(each), Instance)
                ]
                if not queues.isdisjoint(map(queue_of, named)):
                    yield from filter(None, [_wait(model, call, frame)])
                    break


def _may_wait(call: ast.Call) -> bool:
    """`get()` as a queue takes it and a dict does not, or `iter(queue.get, sentinel)`."""
    if last_word(call.func) == "iter":
        return len(call.args) == 2 and last_word(call.args[0]) in _GET_WORDS
    is_get = isinstance(call.func, ast.Attribute) and call.func.attr in _GET_WORDS
    return is_get and (not call.args or isinstance(constant(call.args[0]), bool))


def _scopes_around(model: Model, starters: list[Frame], owners: list[Instance]) -> Iterator[Scope]:
    """Those of the files that start the thread, define its objects, call its starter, or are handed its queue."""
    modules = [frame.scope.module for frame in starters]
    modules += [cls.module for owner in owners for cls in model.own_ancestors(owner.cls)]
    for frame in starters[1:]:
        makes_queue = frame.scope.mentions(*knowledge.QUEUES.words)
        modules += [each.scope.module for each in with_helpers(model, [frame], 1)] if makes_queue else ()
        givers = direct_callers(model, frame.scope) if makes_queue else []
        modules += [each.call.frame.scope.module for each in givers if each.call]
    return (scope for module in dict.fromkeys(modules) for scope in module.scopes if scope.mentions(*_GET_WORDS))


def _wait(model: Model, call: ast.Call, frame: Frame) -> Wait | None:
    scope = frame.scope
    if _watches_thread(model, frame):
        return None
    if last_word(call.func) == "iter":
        return Wait(call, scope, polls=False)
    gets = model.calls(call, frame)
    blocks = all(constant_of(each) is True for get in gets for each in model.given(get, "block", 0))
    if not blocks or any(constant_of(each) is not None for get in gets for each in model.given(get, "timeout", 1)):
        return Wait(call, scope, polls=True) if _retries_for_ever(model, call, frame) else None
    tests = [test for test, _ in scope.conditions(call)]
    tests += [loop.test for loop in scope.loops_around(call) if isinstance(loop, ast.While)]
    return None if model.calls_in(frame, knowledge.PEEKS, walk(*tests)) else Wait(call, scope, polls=False)


def _watches_thread(model: Model, frame: Frame) -> bool:
    for call in calls_under(model, frame.scope.calls, frame):
        scope = call.frame.scope
        is_process = isinstance(call.callee, Member) and made_by(call.callee.owner) in knowledge.PROCESSES
        comes_too_late = scope.loops and scope.yields and not scope.loops_around(call.node)
        is_callback = (
            call.frame is frame
            and any(each.value is None for each in scope.bindings.get(path_of(call.node.func), ()))
            and call.node in scope.expressions
        )
        if (call.name in knowledge.WATCHES_THREAD or is_callback) and not (
            call.node.args or is_process or comes_too_late
        ):
            return True
    return False


def _retries_for_ever(model: Model, get: ast.Call, frame: Frame) -> bool:
    scope = frame.scope
    handler = _timeout_handler(model, get, frame)
    if handler is None:
        return False
    loops = scope.loops_around(handler)
    exits = (
        [each for each in handler.body if isinstance(each, _EXITS)] if isinstance(handler, ast.ExceptHandler) else []
    )
    if loops:
        return not exits and _is_patient(model, loops[0], list(walk(handler)), frame)
    if any(not isinstance(each, ast.Return) or (each.value and constant(each.value) is not None) for each in exits):
        return False
    # A helper answers a timeout with None, and its callers ask again.
    calls = [call for call in calls_above(model, scope) if call.node not in call.frame.scope.returns]
    return bool(calls) and all(_asks_again(model, call) for call in calls)


def _asks_again(model: Model, call: Call) -> bool:
    nodes = list(walk(*call.frame.scope.loops_around(call.node)[:1]))
    gives_up = any(isinstance(each, (ast.Raise, ast.Break)) for each in nodes)
    return bool(nodes) and not gives_up and _is_patient(model, nodes[0], nodes, call.frame)


def _timeout_handler(model: Model, get: ast.Call, frame: Frame) -> ast.ExceptHandler | ast.With | None:
    for outer, _ in frame.scope.ancestors(get):
        if isinstance(outer, ast.Try):
            caught = (each for each in outer.handlers if caught_by(model, each.type, frame) & knowledge.QUEUE_TIMEOUTS)
            return next(caught, None)
        if isinstance(outer, ast.With) and model.calls_in(frame, knowledge.SUPPRESSORS, walk(*outer.items)):
            return outer
    return None


def _is_patient(model: Model, loop: ast.AST, on_timeout: list[ast.AST], frame: Frame) -> bool:
    """Whether the loop neither looks at a clock nor counts its tries in order to give up."""
    can_stop = not is_endless(loop) or any(isinstance(each, _EXITS) for each in on_timeout)
    counts = can_stop and any(isinstance(each, ast.AugAssign) for each in on_timeout)
    return isinstance(loop, ast.While) and not counts and not model.calls_in(frame, knowledge.CLOCKS, walk(loop))
