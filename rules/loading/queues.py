"""Queues, and the code that waits on one for as long as it takes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import MAX_HOPS, family, method_frames, surroundings
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import calls_under, reach
from loadaudit.rules.model.values import UNKNOWN, Call, Frame, Instance, Member, Value, constant_of, made_by
from loadaudit.rules.syntax.scope import Scope, is_endless, last_word, walk

_GET_WORDS = knowledge.GETS.words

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


def filled_by(model: Model, loop: ast.AST, frame: Frame) -> Queues:
    puts = (call for call in calls_under(model, walk(loop), frame) if call.name in knowledge.PUTS)
    return frozenset(filter(None, (queue_of(call.callee) for call in puts)))


def waits_on(model: Model, queues: Queues, producer: Frame) -> Iterator[Wait]:
    for frame in _frames_around(model, producer):
        scope = frame.scope
        for node in scope.find(ast.Attribute) if scope is not producer.scope and scope.mentions(*_GET_WORDS) else ():
            if node.attr in _GET_WORDS and not queues.isdisjoint(map(queue_of, model.values(node, frame))):
                yield from filter(None, [_wait(model, node, frame)])


def _frames_around(model: Model, producer: Frame) -> list[Frame]:
    """The code that starts the thread, the objects that it belongs to, and wherever those hand their queue."""
    starters = [call.frame for call in producer.chain]
    owners = [frame.receiver for frame in (producer, *starters) if isinstance(frame.receiver, Instance)]
    owners += [Instance(heir) for each in owners if not each.call for heir in family(model, each.cls)[1:]]
    starters += [each.call.frame for each in owners if each.call]
    frames = [frame for owner in owners for frame in method_frames(model, owner)]
    frames += reach(model, starters, MAX_HOPS).frames
    return list(dict.fromkeys(frames + [each for starter in starters for each in surroundings(model, starter.scope)]))


def _wait(model: Model, method: ast.Attribute, frame: Frame) -> Wait | None:
    scope, call = frame.scope, frame.scope.parents[method]
    if not isinstance(call, ast.Call) or _watches_thread(model, frame):
        return None
    if call.func is not method:
        return Wait(call, scope, polls=False) if last_word(call.func) == "iter" else None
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
        if call.name in knowledge.WATCHES_THREAD and not (call.node.args or is_process or comes_too_late):
            return True
    return False


def _retries_for_ever(model: Model, get: ast.Call, frame: Frame) -> bool:
    scope = frame.scope
    statement = scope.enclosing(get, ast.Try)
    loop = next(iter(scope.loops_around(statement)), None) if statement else None
    if statement is None or not isinstance(loop, ast.While) or model.calls_in(frame, knowledge.CLOCKS, walk(loop)):
        return False
    for handler in statement.handlers:
        if caught_by(model, handler.type, frame) & knowledge.QUEUE_TIMEOUTS:
            nodes = list(walk(handler))
            exits = [each for each in nodes if isinstance(each, (ast.Raise, ast.Return, ast.Break, ast.Assert))]
            counts = any(isinstance(each, ast.AugAssign) for each in nodes) and (exits or not is_endless(loop))
            return not counts and not any(each in handler.body for each in exits)
    return False
