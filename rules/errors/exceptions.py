"""Which expressions build an exception."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.gate import may_be_ours
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Function, Instance, Value, made_by
from loadaudit.rules.syntax.scope import Scope, constant, last_word, root_of, walk

_MAX_FACTORY_STATEMENTS = 4

ExceptionClass = Scope | str


def is_exception_class(model: Model, value: Value) -> bool:
    lineage = model.ancestors(value) if isinstance(value, Scope) else [value]
    return any(isinstance(base, str) and knowledge.is_exception(base) for base in lineage)


def is_beyond_doubt(model: Model, node: ast.expr, cls: ExceptionClass) -> bool:
    """For one that is kept or returned. A library's `MeanSquaredError()` is a metric, unless it is given a message."""
    lineage = model.library_bases(cls) if isinstance(cls, Scope) else [cls]
    given = node.args[:1] if isinstance(node, ast.Call) else []
    has_message = any(isinstance(each, ast.JoinedStr) or " " in str(constant(each)) for each in walk(*given))
    return has_message or any(
        base in knowledge.EXCEPTIONS or not base.endswith("Error") for base in lineage if knowledge.is_exception(base)
    )


def name_of_class(cls: ExceptionClass) -> str:
    return cls.name if isinstance(cls, Scope) else cls.rpartition(".")[2]


def is_warning(model: Model, cls: ExceptionClass) -> bool:
    lineage = model.ancestors(cls) if isinstance(cls, Scope) else [cls]
    return any(isinstance(base, str) and base.endswith("Warning") for base in lineage)


def built_exception(model: Model, node: ast.expr, scope: Scope) -> ExceptionClass | None:
    """The class, if the expression does nothing but name or build an exception."""
    if isinstance(node, (ast.BoolOp, ast.IfExp)):
        parts = node.values[1:] if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
        return next(filter(None, (built_exception(model, part, scope) for part in parts)), None)
    named = node.func if isinstance(node, ast.Call) else node
    if not isinstance(named, (ast.Name, ast.Attribute)):
        return None
    if not knowledge.may_be_exception(last_word(named)) and not _may_be_own_class(model, node, named, scope):
        return None
    frame = model.frame(scope)
    classes: list[Value] = []
    for value in model.values(named, frame):
        is_factory = node is not named and isinstance(value, Function) and only_returns(value.scope)
        classes += map(_class_of, model.values(node, frame)) if is_factory else [value]
    first = classes[0] if classes and all(is_exception_class(model, each) for each in classes) else None
    return first if isinstance(first, (Scope, str)) else None


def _may_be_own_class(model: Model, node: ast.expr, named: ast.expr, scope: Scope) -> bool:
    """Or an alias or a factory. A variable that is only read builds nothing."""
    root = root_of(named)
    binder = scope.binder(root.id) if isinstance(root, ast.Name) else None
    if node is named and binder and binder.is_function:
        return False
    cls = scope.owner
    if model.gated and cls and isinstance(named, ast.Attribute) and scope.is_receiver(named.value):
        method = model.method(cls, named.attr)
        return only_returns(method) if method else named.attr in cls.fields or named.attr in cls.bindings
    return may_be_ours(model, named, scope)


def _class_of(value: Value) -> Value:
    return value.cls if isinstance(value, Instance) else made_by(value)


def only_returns(function: Scope) -> bool:
    """So that calling it has no effect of its own."""
    has_effect = function.expressions or function.stores or function.asserted or function.outer_names
    builds = function.returns and all(isinstance(each, (ast.Call, ast.Name, ast.IfExp)) for each in function.returns)
    return (
        bool(builds)
        and not has_effect
        and not function.loops
        and len(function.node.body) <= _MAX_FACTORY_STATEMENTS
        and not function.find(ast.Raise)
    )


def unread_values(scope: Scope) -> Iterator[ast.Call]:
    """The calls whose result goes to variables of a function that nothing reads."""
    for name, bindings in scope.bindings.items() if scope.is_function and "locals" not in scope.reads else ():
        if name not in scope.reads and name != "_" and not any(name in inner.reads for inner in scope.scopes):
            for value in (each.value for each in bindings if isinstance(each.value, ast.Call)):
                if sum(given is value for _, given in scope.assignments) == 1:
                    yield value


def is_expected_to_fail(model: Model, node: ast.expr, scope: Scope) -> bool:
    """A test that the constructor itself raises, or a probe of whether a name exists."""
    for outer, inner in scope.ancestors(node):
        if isinstance(outer, ast.With):
            managers = [item.context_expr for item in outer.items if isinstance(item.context_expr, ast.Call)]
            if any(model.is_call_to(each, model.frame(scope), knowledge.EXPECTS_ERROR) for each in managers):
                return True
        if isinstance(outer, ast.Try) and inner in outer.body and not isinstance(node, ast.Call):
            return True
    return False
