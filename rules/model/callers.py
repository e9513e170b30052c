"""Upwards: who calls a function, and with what."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import entered, entered_by, reach
from loadaudit.rules.model.usage import (
    MAX_CONTEXTS,
    MAX_HOPS,
    MAX_MAKERS,
    MAX_USERS,
    family,
    instances,
    method_frames,
    objects_in,
    users,
)
from loadaudit.rules.model.values import ITEM, Call, Frame, Function, Instance, Member, Parameter, Value, source_of
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, last_word, operands, receiver_of, walk

_MAX_WRAPPERS = 3


@remembered
def direct_callers(model: Model, function: Scope) -> list[Frame]:
    """One frame of the function for each call that names it."""
    if not function.is_function or not function.parent:
        return []
    if function.is_method and function.name in CONSTRUCTORS:
        return _of(
            function, (frame for each in instances(model, function.parent) for frame in model.construction(each))
        )
    starts = [(model.frame(scope), words) for scope, words in users(model, function)]
    if function.is_method:
        starts += _mentioning(model, function, map(Instance, family(model, function.parent)))
    named = ((node, frame) for frame, words in starts for node in frame.scope.calls if last_word(node.func) in words)
    return _of(function, (inside for node, frame in named for inside in model.callees(node, frame)))


@remembered
def callers(model: Model, function: Scope) -> list[Frame]:
    """Also the calls by way of a variable, a parameter or a held object, and those that a library makes."""
    if not function.is_function or function.name in CONSTRUCTORS:
        return direct_callers(model, function)
    return _of(function, [*direct_callers(model, function), *_indirect(model, function)])


def calls_above(model: Model, function: Scope) -> Iterator[Call]:
    """The calls of the function, and of those that do nothing but call it."""
    for call in (frame.call for frame in direct_callers(model, function) if frame.call):
        yield call
        if len(call.frame.scope.calls) == 1:
            yield from (frame.call for frame in direct_callers(model, call.frame.scope) if frame.call)


def _of(function: Scope, frames: Iterable[Frame]) -> list[Frame]:
    found: dict[tuple[ast.AST, object], Frame] = {}
    for frame in frames:
        if frame.scope is function and frame.call:
            found.setdefault((frame.call.written, frame.receiver), frame)
    return list(found.values())[:MAX_USERS]


def _mentioning(model: Model, method: Scope, owners: Iterable[Instance]) -> list[tuple[Frame, set[str]]]:
    """The frames of these objects' methods in which the method's name occurs."""
    found = [(each, owner) for owner in owners for each in model.methods(owner.cls) if method.name in each.attributes]
    return [(model.frame(each, owner if each.receiver else None), {method.name}) for each, owner in found][:MAX_USERS]


def _indirect(model: Model, function: Scope) -> Iterator[Frame]:
    cls = function.parent if function.is_method else None
    is_implicit = function.name.startswith("__") and function.name.endswith("__")
    starts = [] if is_implicit else [(model.frame(scope), words) for scope, words in users(model, function)]
    makers = list(dict.fromkeys(each.call.frame.scope for each in instances(model, cls) if each.call)) if cls else []
    holders = list(dict.fromkeys(each for scope in makers[:MAX_MAKERS] for each in _holders_in(model, scope, cls)))
    if is_implicit and cls:
        yield from reach(model, [model.frame(scope) for scope in makers[:MAX_MAKERS]], 2).frames
        yield from (frame for owner in holders for frame in _run_by_holder(model, owner, cls))
    elif cls:
        starts += _mentioning(model, function, [*map(Instance, family(model, cls)), *holders])
    for frame, words in starts:
        yield from _run_from(model, frame, words, function)
    # A factory passes the function on to whoever calls the factory.
    factory = function.parent
    if factory and factory.is_function and any(last_word(each) == function.name for each in walk(*factory.returns)):
        for call in _calls_taking_result(model, factory, MAX_HOPS):
            yield from _handed_on(model, call.frame, {last_word(call.node.func)}, function)


def _calls_taking_result(model: Model, function: Scope, hops: int) -> Iterator[Call]:
    """The calls of the function, and of those that return what it returns."""
    for call in (frame.call for frame in direct_callers(model, function) if frame.call):
        yield call
        if hops and call.node in call.frame.scope.returns:
            yield from _calls_taking_result(model, call.frame.scope, hops - 1)


def _holders_in(model: Model, scope: Scope, held: Scope | None) -> list[Instance]:
    """The object whose method the scope is, and those that it builds from the class or function `held`."""
    found = []
    for each in objects_in(model, scope):
        given = model.each(operands(each.call.node), each.call.frame) if each.call else []
        if each.call is None or any(_is_or_wraps(model, value, held) for value in given):
            found.append(each)
    return found


def _is_or_wraps(model: Model, value: Value, definition: Scope | None) -> bool:
    return definition in _definitions_within(model, value, _MAX_WRAPPERS)


@remembered
def _definitions_within(model: Model, value: Value, depth: int) -> frozenset[Scope]:
    """The project's functions and classes that the value is, holds, or was built from."""
    if isinstance(value, Function):
        return frozenset([value.scope])
    found = set(model.own_ancestors(value.cls)) if isinstance(value, Instance) else set()
    made = value.call if isinstance(value, Instance) else value
    parts = model.each(operands(made.node), made.frame) if isinstance(made, Call) and depth else []
    parts += model.items(value, ANY_KEY) if depth and is_container(value) else ()
    for part in dict.fromkeys(parts):
        found |= _definitions_within(model, part, depth - 1)
    return frozenset(found)


def _run_from(model: Model, frame: Frame, words: set[str], function: Scope) -> Iterator[Frame]:
    scope = frame.scope
    named = [node for node in scope.calls if last_word(node.func) in words]
    for node in named:
        yield from model.callees(node, frame)
        on = receiver_of(node)
        if on is not None and any(isinstance(each, Parameter) for each in model.values(on, frame)):
            yield from (each for context in direct_callers(model, scope) for each in model.callees(node, context))
    if _is_passed_on(scope, words, len(named)):
        yield from _handed_on(model, frame, words, function)


def _handed_on(model: Model, frame: Frame, words: set[str], function: Scope) -> Iterator[Frame]:
    """What is run by the calls and the objects to which the frame gives the function, under one of the words."""
    scope = frame.scope
    carriers = set(words)
    for target, value in scope.assignments:
        if not carriers.isdisjoint(map(last_word, walk(value))):
            carriers.add(last_word(target) or last_word(getattr(target, "value", None)))
    takers = [node for node in scope.calls if not carriers.isdisjoint(map(last_word, walk(node.func, *operands(node))))]
    for node in takers:
        if any(_is_or_wraps(model, value, function) for value in model.each([*operands(node), node.func], frame)):
            yield from reach(model, entered_by(model, node, frame), 1).frames
    owners = [
        each for each in model.each(takers, frame) if isinstance(each, Instance) and _is_or_wraps(model, each, function)
    ]
    fields = [
        target for target, _ in scope.assignments if isinstance(target, ast.Attribute) and target.attr in carriers
    ]
    for owner in [*owners, *([frame.receiver] if fields and isinstance(frame.receiver, Instance) else ())]:
        yield from _run_by_holder(model, owner, function)


def _run_by_holder(model: Model, owner: Instance, held: Scope) -> Iterator[Frame]:
    """What the object's methods run by way of the fields that hold the function, or an object of the class."""
    fields = [
        name for name, values in model.held(owner).items() if any(_is_or_wraps(model, each, held) for each in values)
    ]
    for frame in method_frames(model, owner) if fields else ():
        yield from entered(model, frame) if frame.scope.mentions(*fields) else ()


def _is_passed_on(scope: Scope, words: set[str], times_called: int) -> bool:
    """Whether the scope uses the name other than by calling it."""
    if not times_called:
        return True
    return sum(last_word(node) in words for node in scope.find(ast.Name, ast.Attribute)) > times_called


def contexts(model: Model, scope: Scope, hops: int = MAX_HOPS - 1) -> list[Frame]:
    """The frames in which the project runs the scope, followed `hops` callers up; else its open frame."""
    key = ("contexts", scope, hops)
    if key not in model.memo:
        model.memo[key] = [model.frame(scope)]
        model.memo[key] = list(dict.fromkeys(_contexts(model, scope, hops)))[:MAX_CONTEXTS] or model.memo[key]
    found: list[Frame] = model.memo[key]
    return found


def _contexts(model: Model, scope: Scope, hops: int) -> Iterator[Frame]:
    if not hops or not scope.is_function or not scope.parent:
        return
    direct = callers(model, scope)
    for frame in direct[:MAX_CONTEXTS]:
        call = frame.call
        assert call
        deeper: list[Frame] = []
        if call.frame.call is None and isinstance(call.written, ast.Call):
            for above in contexts(model, call.frame.scope, hops - 1):
                deeper += [each for each in entered_by(model, call.written, above) if each.scope is scope]
        yield from [each for each in deeper if each.call and each.call.frame.scope is not scope] or [frame]
    if not direct and scope.receiver:
        served = (each for each in instances(model, scope.parent) if model.method(each.cls, scope.name) is scope)
        yield from (model.frame(scope, each) for each in served)


def is_open(values: Iterable[Value]) -> bool:
    """Whether a caller could tell more about one of the values."""
    return any(isinstance(source_of(value), Parameter) for value in values)


def origins(model: Model, values: Iterable[Value], hops: int = MAX_HOPS) -> list[Value]:
    """The values, with each open parameter replaced by what the project passes for it, or else by its default."""
    found: list[Value] = []
    for value in values:
        spend(2)
        wider = _passed_for(model, value) if hops else None
        found += origins(model, wider, hops - 1) if wider else [value]
    return list(dict.fromkeys(found))


@remembered
def _passed_for(model: Model, value: Value) -> list[Value] | None:
    match value:
        case Parameter(Scope(is_class=True) as cls, name):
            built = [each for owner in instances(model, cls) for each in model.member(owner, name)]
            return built or model.field_default(cls, name)
        case Parameter(Scope() as function, name):
            passed = [each for frame in direct_callers(model, function) for each in model.parameter(frame, name)]
            return passed or model.evaluated(model.default(function, name, model.frame(function)))
        case Member(Instance(cls, None), name):
            heirs = (each for heir in family(model, cls)[1:] for each in model.member(Instance(heir), name))
            return [each for each in heirs if not (isinstance(each, Member) and isinstance(each.owner, Instance))]
        case Member(owner, name) if owners := _passed_for(model, owner):
            if name == ITEM:
                return model.items_of(owners, ANY_KEY)
            return [each for one in owners for each in model.member(one, name)]
    return None
