"""Objects that a stream hands work to, where a subclass of theirs may do the sharding."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import is_open, origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.usage import family
from loadaudit.rules.model.values import UNKNOWN, Call, Frame, Instance, Member, Parameter, Value, source_of
from loadaudit.rules.syntax.scope import Scope


def may_delegate_sharding(model: Model, fetch: list[Frame]) -> bool:
    """Whether the stream uses an object whose class is not settled, and a class that fits asks for the worker."""
    for frame in fetch:
        for node in frame.scope.calls:
            if any(_may_be_served_by_sharder(model, call) for call in model.calls(node, frame)):
                return True
    owners = dict.fromkeys(frame.receiver for frame in fetch if isinstance(frame.receiver, Instance))
    for owner in owners:
        for field, values in model.held(owner).items():
            if any(field in frame.scope.attributes for frame in fetch):
                heirs = (heir for cls in _unsettled_classes(model, values) for heir in family(model, cls))
                if any(_asks_for_worker(model, method) for heir in heirs for method in model.methods(heir)):
                    return True
    return False


def _may_be_served_by_sharder(model: Model, call: Call) -> bool:
    """For a method of an object that is handed in: any of the project's methods of that name may serve it."""
    callee = call.callee
    if not isinstance(callee, Member) or not callee.name.isidentifier():
        return False
    source = source_of(callee)
    is_built_by_name = isinstance(source, Call) and not isinstance(source.callee, str)
    if not (source is UNKNOWN or isinstance(source, Parameter) or is_built_by_name):
        return False
    for word in knowledge.WORKER_INFO.words:
        for module in model.project.modules_mentioning(word, call.frame.scope, rf"def {callee.name}\b"):
            methods = (each for each in module.scopes if each.is_method and each.name == callee.name)
            if any(_asks_for_worker(model, each) for each in methods):
                return True
    return False


def _unsettled_classes(model: Model, values: tuple[Value, ...]) -> Iterator[Scope]:
    """The classes that a field is known to have, by an annotation or a default, where a caller may pass a subclass."""
    if not is_open(values):
        return
    for value in values:
        if isinstance(value, Instance):
            yield value.cls
        elif isinstance(value, Parameter) and isinstance(value.owner, Scope):
            for origin in (value, *origins(model, [value])):
                yield from _annotated_classes(model, origin)


def _annotated_classes(model: Model, value: Value) -> Iterator[Scope]:
    if isinstance(value, Instance):
        yield value.cls
    if not (isinstance(value, Parameter) and isinstance(value.owner, Scope) and value.owner.is_function):
        return
    function = value.owner
    for argument in ast.walk(function.node.args):  # type: ignore[union-attr]
        if isinstance(argument, ast.arg) and argument.arg == value.name and argument.annotation:
            named = [each for each in ast.walk(argument.annotation) if isinstance(each, (ast.Name, ast.Attribute))]
            yield from (each for each in model.each(named, model.frame(function.module)) if isinstance(each, Scope))


def _asks_for_worker(model: Model, method: Scope) -> bool:
    return any(model.calls_in(each, knowledge.WORKER_INFO) for each in with_helpers(model, [model.frame(method)]))
