"""Downwards: which of the project's functions a frame runs."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loadaudit.rules import knowledge
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.classes import made_up_call
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, Function, Handover, Instance, Value, made_by
from loadaudit.rules.syntax.scope import Scope, last_word

MAX_FRAMES = 200
_ITERATES = knowledge.ITERATOR_TOOLS | knowledge.COLLECTORS | knowledge.ADVANCES
_CALLS_NOTHING = knowledge.PARTIALS | knowledge.INSPECTS | knowledge.MAPPING_MAKERS | knowledge.ADDS_ITEM
_CALLABLE_NODES = (ast.Name, ast.Attribute, ast.Call, ast.IfExp, ast.BoolOp, ast.Subscript)
_ANY_ARGUMENTS: list[ast.expr] = [ast.Starred(UNSEEN)]


@dataclass(frozen=True)
class Reach:
    frames: list[Frame]
    is_whole: bool
    """False where a bound cut the search short."""


def reach(model: Model, starts: Iterable[Frame], depth: int = MAX_FRAMES) -> Reach:
    """The frames, and those that they run, nearest first."""
    found = {_likeness(frame): frame for frame in starts}
    level, limit = list(found.values()), len(found) + MAX_FRAMES
    for _ in range(depth):
        following = []
        for inside in (inside for frame in level for inside in entered(model, frame)):
            if len(found) >= limit:
                return Reach(list(found.values()), False)
            if (likeness := _likeness(inside)) not in found:
                found[likeness] = inside
                following.append(inside)
        if not (level := following):
            break
    return Reach(list(found.values()), not level)


def with_helpers(model: Model, frames: Iterable[Frame], depth: int = 2) -> list[Frame]:
    """The frames, and the project's functions that they call by name. Cheaper than `reach`."""
    found = level = list(frames)
    for _ in range(depth):
        calls = (call for frame in level for node in frame.scope.calls for call in model.calls(node, frame))
        level = [each for call in calls if isinstance(call.callee, Function) for each in model.frames_of(call)]
        level = level[: MAX_FRAMES // 4]
        found = found + level
    return found


def calls_under(model: Model, nodes: Iterable[ast.AST], frame: Frame) -> list[Call]:
    """The calls among the nodes, and those of the helpers that they run."""
    own = [call for node in nodes if isinstance(node, ast.Call) for call in model.calls(node, frame)]
    helpers = [each for call in own if isinstance(call.callee, Function) for each in model.frames_of(call)]
    inner = ((node, each) for each in with_helpers(model, helpers, 1) for node in each.scope.calls)
    return own + [call for node, each in inner for call in model.calls(node, each)]


def _likeness(frame: Frame) -> tuple[object, ...]:
    """Frames that agree in their last two calls are taken for one."""
    return frame.scope, frame.receiver, *(call.written for call in frame.chain[:2])


@remembered
def entered(model: Model, frame: Frame) -> list[Frame]:
    """What the frame runs directly: by calls, by iterating and indexing, and by handing a function to a library."""
    found = [inside for node in frame.scope.calls for inside in entered_by(model, node, frame)]
    for node in iterated(model, frame):
        for owner in _instances(model.values(node, frame)):
            hooks = ("__iter__", "__next__") if model.method(owner.cls, "__iter__") else ("__next__", "__getitem__")
            found += filter(None, (model.run_as(owner, hook, node, frame, _ANY_ARGUMENTS) for hook in hooks))
    for item in (each for each in frame.scope.find(ast.Subscript) if isinstance(each.ctx, ast.Load)):
        owners = _instances(model.values(item.value, frame))
        found += filter(None, (model.run_as(owner, "__getitem__", item, frame, [item.slice]) for owner in owners))
    if isinstance(own := frame.receiver, Instance):
        for field in (each for each in frame.scope.find(ast.Attribute) if frame.scope.is_receiver(each.value)):
            getter = model.method(own.cls, field.attr)
            if getter and model.is_decorated(getter, knowledge.PROPERTIES):
                found += filter(None, [model.run_as(own, field.attr, field, frame, [])])
    return found


@remembered
def entered_by(model: Model, node: ast.Call, frame: Frame) -> list[Frame]:
    found: list[Frame] = []
    for call in model.calls(node, frame):
        if isinstance(call.callee, Function):
            found += model.frames_of(call)
        elif isinstance(call.callee, Call):
            # A library object that was built from callables, such as `Compose`, passes the arguments on to them.
            for part in _parts(model, call.callee):
                found += _run(model, part, made_up_call(UNSEEN, node.args), frame, Handover(node, call.callee))
        elif isinstance(call.callee, Scope) and model.method(call.callee, "__init__"):
            found += model.frames_of(call)
        elif call.name not in _CALLS_NOTHING:
            found += _handed_over(model, call)
    return found


def iterated(model: Model, frame: Frame) -> Iterator[ast.expr]:
    """The expressions that the frame iterates over."""
    scope = frame.scope
    yield from (loop.iter for loop in scope.loops if not isinstance(loop, ast.While))
    yield from (loop.iter for loop in scope.comprehensions)
    yield from (each.value for each in scope.yields if isinstance(each, ast.YieldFrom))
    for call in model.calls_in(frame, _ITERATES):
        yield from iterated_by(call)
    if scope.name == "__iter__":
        yield from scope.returns


def iterated_by(call: Call) -> list[ast.expr]:
    """The iterables among the arguments of `map`, `zip`, `islice` and the like."""
    given = [each.value if isinstance(each, ast.Starred) else each for each in call.node.args]
    word = call.name.rpartition(".")[2]
    if word in ("map", "filter", "filterfalse", "starmap", "takewhile", "dropwhile"):
        return given[1:]
    return given if word in ("zip", "zip_longest", "chain", "merge", "product") else given[:1]


def _instances(values: Iterable[Value]) -> list[Instance]:
    return [value for value in values if isinstance(value, Instance)]


def _parts(model: Model, made: Call, depth: int = 3) -> Iterator[Value]:
    if made_by(made) not in knowledge.KEEPS_ARGUMENTS or not depth:
        return
    for value in model.evaluated(model.positional(made)):
        for part in model.items(value, ANY_KEY) if is_container(value) else [value]:
            is_library_object = isinstance(part, Call) and part.name not in knowledge.PARTIALS
            yield from _parts(model, part, depth - 1) if isinstance(part, Call) and is_library_object else [part]


def handed_to(model: Model, call: Call) -> Iterator[tuple[str | None, Expression]]:
    """The arguments of a call, each with its keyword, also from a `**` of loader options."""
    is_loader = model.inherits(call.callee, knowledge.LOADERS)
    yield from ((None, each) for each in ([] if is_loader else model.positional(call)))
    keywords = [each.arg for each in call.node.keywords if each.arg]
    for keyword in dict.fromkeys([*keywords, *(knowledge.SENT_TO_WORKERS[1:] if is_loader else ())]):
        yield from ((keyword, each) for each in model.argument(call, keyword))


def _handed_over(model: Model, call: Call) -> Iterator[Frame]:
    for keyword, given in handed_to(model, call):
        if isinstance(given.node, _CALLABLE_NODES):
            for value in model.values(given.node, given.frame):
                if isinstance(value, (Function, Instance)) or made_by(value) in knowledge.PARTIALS:
                    handover = Handover(call.node, call, keyword)
                    yield from _run(model, value, _as_called_by(call, keyword), call.frame, handover)


def _as_called_by(call: Call, keyword: str | None) -> ast.Call:
    """The call that the library will make of the function that it was handed."""
    written = {each.arg: each.value for each in call.node.keywords}
    if keyword == "target":
        spread = [ast.keyword(None, written["kwargs"])] if "kwargs" in written else []
        return made_up_call(UNSEEN, [ast.Starred(written["args"])] if "args" in written else [], spread)
    if last_word(call.node.func) in knowledge.SUBMITS.words:
        return made_up_call(UNSEEN, call.node.args[1:], call.node.keywords)
    return made_up_call(UNSEEN, [WORKER_ID] if keyword == "worker_init_fn" else _ANY_ARGUMENTS)


WORKER_ID = ast.JoinedStr([])
"""Stands for the number that a loader gives to its `worker_init_fn`."""


def _run(model: Model, callee: Value, node: ast.Call, frame: Frame, handover: Handover) -> list[Frame]:
    calls = model.calls_of(callee, node, frame, handover)
    return [inside for call in calls if isinstance(call.callee, Function) for inside in model.frames_of(call)]
