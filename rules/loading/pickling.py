"""What cannot be sent to a spawned worker."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.loading.loaders import Loader
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.gate import calls_to, may_be_ours
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, Function, Instance, Value, constant_of, made_by
from loadaudit.rules.syntax.scope import Scope, operands, walk

_MAX_DEPTH = 5


class Unpicklable(NamedTuple):
    """Something that pickle refuses, and where it is written."""

    what: str
    scope: Scope
    node: ast.AST


def unpicklable(model: Model, values: Iterable[Value], depth: int = 0) -> Unpicklable | None:
    """The first thing in the values that pickle refuses."""
    return next(filter(None, (_refused(model, each, depth) for each in values)), None) if depth < _MAX_DEPTH else None


@remembered
def _refused(model: Model, value: Value, depth: int) -> Unpicklable | None:
    match value:
        case Expression(ast.Lambda() as node, frame):
            return Unpicklable("a lambda", frame.scope, node)
        case Expression(ast.GeneratorExp()) | Call(callee=Function(Scope(yields=[_, *_]))) if depth:
            return Unpicklable("a generator", value.frame.scope, value.node)
        case Function(Scope(parent=Scope(is_function=True) as outer) as function):
            return Unpicklable(f"the local function `{function.name}`", outer, function.node)
        case Function(receiver=Instance(call=Call()) as owner):
            return _refused(model, owner, depth + 1)
        case Scope(parent=Scope(is_function=True) as outer):
            return Unpicklable(f"the local class `{value.name}`", outer, value.node)
        case Instance(cls, Call()) if not _chooses_its_state(model, cls):
            held = (each for values in model.held(value).values() for each in values)
            return _refused(model, cls, depth) or unpicklable(model, held, depth + 1)
        case Call() if value.name in knowledge.UNPICKLABLE:
            return Unpicklable(f"a `{value.name}`", value.frame.scope, value.node)
        case Call() if value.name in knowledge.KEEPS_ARGUMENTS and not model.inherits(
            value.callee, knowledge.DATAPIPES
        ):
            named = [each.value for each in value.node.keywords if each.arg not in knowledge.USED_AT_ONCE]
            return unpicklable(model, model.each([*value.node.args, *named], value.frame), depth + 1)
        case Call(callee="collections.defaultdict"):
            return unpicklable(model, model.given(value, None, 0), depth + 1)
    is_display = is_container(value) and not isinstance(getattr(value, "node", None), ast.BinOp)
    return unpicklable(model, model.items(value, ANY_KEY), depth + 1) if is_display else None


def identity_of(model: Model, culprit: Unpicklable) -> str:
    """Tells it from the others in its file, by its scope and its number among those of its kind there."""
    number = _numbered(model, culprit.scope, type(culprit.node)).get(culprit.node, 0)
    return f"{culprit.scope.qualified_name} {culprit.what} {number}"


@remembered
def _numbered(model: Model, scope: Scope, kind: type[ast.AST]) -> dict[ast.AST, int]:
    nodes = scope.find(kind)
    # The defaults of a definition's parameters are evaluated in this scope, but are not among its own nodes.
    signatures = [child.node.args for child in scope.children if child.is_function]  # type: ignore[union-attr]
    defaults = [node for node in walk(*signatures) if isinstance(node, kind)]
    return {node: number for number, node in enumerate([*nodes, *defaults])}


def _chooses_its_state(model: Model, cls: Scope) -> bool:
    return model.inherits(cls, knowledge.DATAPIPES) or any(model.method(cls, each) for each in knowledge.PICKLING_HOOKS)


def may_fork(model: Model, loader: Loader) -> bool:
    """Whether the code chooses the fork context, or one that the model cannot name."""
    chosen: list[Value] = []
    for context in (
        origins(model, loader.values("multiprocessing_context")) if loader.has("multiprocessing_context") else ()
    ):
        chosen += (
            model.given(context, "method", 0)
            if isinstance(context, Call) and made_by(context) in knowledge.CONTEXTS
            else [context]
        )
    if methods := {constant_of(each) for each in chosen}:
        return bool(methods & {"fork", ...})
    calls = calls_to(model, loader.scope.module, knowledge.CHOOSES_START_METHOD)
    return any(constant_of(each) == "fork" for call in calls for each in model.given(call, "method", 0))


def is_local_function(node: ast.expr, scope: Scope) -> bool:
    """A lambda, or the name of something that a function defines."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Lambda)
    binder = scope.binder(node.id)
    bindings = binder.bindings[node.id] if binder and binder.is_function else []
    return any(isinstance(each.value, (ast.Lambda, Scope)) for each in bindings)


def calls_with_local_functions(model: Model, module: Scope) -> Iterator[tuple[ast.Call, Frame]]:
    """The file's calls of the project's own code that pass one."""
    for scope in module.scopes:
        for node in (
            scope.calls
            if scope.has_lambdas
            or any(each.is_function and each.children for each in (scope, scope.parent or scope))
            or not model.gated
            else ()
        ):
            if any(is_local_function(each, scope) for each in operands(node)) and may_be_ours(model, node.func, scope):
                yield node, model.frame(scope)
