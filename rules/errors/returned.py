"""Whether a returned exception is a slip, or an error as a value."""

from __future__ import annotations

import ast

from loadaudit.rules.errors.exceptions import (
    ExceptionClass,
    built_exception,
    is_beyond_doubt,
    is_exception_class,
    only_returns,
)
from loadaudit.rules.model.callers import direct_callers
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import users
from loadaudit.rules.model.values import Call, Expression, Frame, Function, Instance, Value, constant_of, made_at
from loadaudit.rules.syntax.scope import Scope, last_word, walk


def is_returned_by_mistake(model: Model, node: ast.expr, cls: ExceptionClass, function: Scope) -> bool:
    if function.name == "__init__":
        return True
    if not is_beyond_doubt(model, node, cls) or _is_made_to_be_tested(model, cls):
        return False
    frame = model.frame(function)
    others = model.each([each for each in function.returns if each is not node], frame)
    if cls == "NotImplementedError":
        is_built_here = not (isinstance(node, ast.Call) and model.callees(node, frame))
        is_factory = isinstance(node, ast.Call) and not (others or function.is_method or any(function.conditions(node)))
        looks_wrong = is_built_here and not is_factory
    else:
        built = ((each, built_exception(model, each, function)) for each in function.returns)
        errors = sum(kind is not None and is_beyond_doubt(model, each, kind) for each, kind in built)
        has_results = any(_is_result(model, each) for each in others) and errors * 2 <= len(function.returns)
        is_out_of_place = has_results or _is_ignored(model, function)
        looks_wrong = is_out_of_place and not function.enclosing(node, ast.ExceptHandler)
    return looks_wrong and not _is_declared(model, function) and not _is_checked(model, function)


def _is_made_to_be_tested(model: Model, cls: ExceptionClass) -> bool:
    """A class of the project's own that has a truth value, or that its file asks values about."""
    if not isinstance(cls, Scope):
        return False
    tests = (node.args[1:] for node, _ in cls.module.calls_by_word.get("isinstance", ()))
    return bool(model.method(cls, "__bool__")) or any(
        last_word(each) == cls.name for test in tests for each in walk(*test)
    )


def _is_result(model: Model, value: Value) -> bool:
    """Whether it is surely no error, and not the None that stands for "no error"."""
    if isinstance(value, Expression):
        return constant_of(value) is not None
    if isinstance(value, Call):
        return value.name not in ("", ".exception") and not is_exception_class(model, value.callee)
    return isinstance(value, Function) or (isinstance(value, Instance) and not is_exception_class(model, value.cls))


def _is_ignored(model: Model, function: Scope) -> bool:
    """Whether it is a check that every caller runs as a bare statement."""
    frames = direct_callers(model, function) if function.find(ast.If) and not only_returns(function) else []
    return bool(frames) and all(each.call and each.call.node in each.call.frame.scope.expressions for each in frames)


def _is_declared(model: Model, function: Scope) -> bool:
    annotation = getattr(function.node, "returns", None) or ast.Constant(None)
    named = [each for each in walk(annotation) if isinstance(each, (ast.Name, ast.Attribute))]
    return any(is_exception_class(model, each) for each in model.each(named, model.frame(function.module)))


def _is_checked(model: Model, function: Scope, hops: int = 2) -> bool:
    """Whether a caller raises the result, or code near a caller asks whether a value is an error."""
    for call in (frame.call for frame in direct_callers(model, function) if frame.call):
        caller = call.frame.scope
        raised = [each.exc for each in caller.find(ast.Raise) if each.exc]
        if any(made_at(each, call.node) for each in model.each(raised, call.frame)) or call.node in walk(*raised):
            return True
        if hops and call.node in caller.returns and _is_checked(model, caller, hops - 1):
            return True
    homes = dict.fromkeys([function.owner or function, *(user.owner or user for user, _ in users(model, function))])
    near = (scope for home in homes for scope in (home.scopes if home.parent else [home]))
    return any(_tests_for_error(model, model.frame(scope)) for scope in near)


def _tests_for_error(model: Model, frame: Frame) -> bool:
    tests = [node.args[1] for node in frame.scope.calls if last_word(node.func) == "isinstance" and node.args[1:]]
    tests += [each.cls for each in frame.scope.find(ast.MatchClass)]
    named = [each for test in tests for each in (test.elts if isinstance(test, ast.Tuple) else [test])]
    return any(is_exception_class(model, each) for each in model.each(named, frame))
