"""Edits that `__getitem__` makes to the samples that its dataset stores."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.errors.samples import variable, variables
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.containers import is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, constant_of, made_by
from loadaudit.rules.syntax.reaching import reaching
from loadaudit.rules.syntax.scope import last_word, receiver_of, start_of

_MAX_DEPTH = 8


def drifting_edits(model: Model, frame: Frame) -> Iterator[tuple[ast.expr, str]]:
    """Each edit that works from a stored sample's own value, and so adds up, with the field that stores it."""
    scope = frame.scope
    edits: list[tuple[ast.expr, ast.expr]] = []
    for target, value in scope.assignments:
        if isinstance(target, ast.Subscript) and _builds_on(model, target, value, frame):
            edits.append((target, target.value))
    edits += [(call.node, on) for call in model.calls_in(frame, knowledge.IN_PLACE) if (on := receiver_of(call.node))]
    for node, sample in edits:
        field = _stored_in(model, sample, frame, _MAX_DEPTH)
        # A test of the sample itself may let the edit happen only once.
        if field and variable(sample, scope) not in variables((test for test, _ in scope.conditions(node)), scope):
            yield node, field


def _builds_on(model: Model, target: ast.Subscript, value: ast.expr, frame: Frame) -> bool:
    """Arithmetic on the old value, or a transform that the dataset was given. A conversion can be repeated freely."""
    if isinstance(value, ast.Call):
        is_transform = isinstance(value.func, ast.Attribute) and frame.scope.is_receiver(value.func.value)
        is_transform = is_transform and not (
            frame.scope.owner and model.method(frame.scope.owner, last_word(value.func))
        )
        inputs = value.args if is_transform else []
    else:
        inputs = list(_terms(value)) if isinstance(value, ast.BinOp) else []
    return ast.unparse(target) in map(ast.unparse, inputs)


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)):
        yield from _terms(node.left)
        yield from _terms(node.right)
    else:
        yield node


def _stored_in(model: Model, node: ast.expr, frame: Frame, depth: int) -> str | None:
    """The field that the expression is surely an item of, or a part or a view of such an item."""
    scope = frame.scope
    sources: list[Expression] = []
    match node:
        case ast.Subscript(ast.Attribute(owner, field) as store, index) if scope.is_receiver(owner):
            is_sample = isinstance(index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index, ast.Name)
            return field if is_sample and _keeps_in_memory(model, store, frame) else None
        case ast.Subscript(inner, ast.Constant(str() | int())):
            sources = [Expression(inner, frame)]
        case ast.Call() if model.is_call_to(node, frame, knowledge.GIVES_VIEW | knowledge.IN_PLACE):
            is_method = model.calls(node, frame)[0].name.startswith(".")
            sources = [
                Expression(each, frame) for each in ([receiver_of(node)] if is_method else node.args[:1]) if each
            ]
        case ast.Call():
            sources = [
                Expression(each, helper) for helper in model.callees(node, frame) for each in helper.scope.returns
            ]
        case ast.Name(name) if name in scope.bindings:
            for binding in reaching([each for each in scope.bindings[name] if not each.adds], start_of(node)):
                is_parameter = binding.value is None and frame.call is not None
                written = [Expression(binding.value if isinstance(binding.value, ast.expr) else UNSEEN, frame)]
                sources += model.passed(frame, name) if is_parameter else written
    fields = [_stored_in(model, each.node, each.frame, depth - 1) for each in sources] if depth else []
    return fields[0] if fields and all(fields) else None


def _keeps_in_memory(model: Model, store: ast.expr, frame: Frame) -> bool:
    values = [each for each in origins(model, model.values(store, frame)) if constant_of(each) is not None]
    is_mapped = any(isinstance(each, Call) and model.argument(each, "mmap_mode") for each in values)
    kinds = (
        made_by(each) in knowledge.KEEPS_IN_MEMORY or (isinstance(each, Expression) and is_container(each))
        for each in values
    )
    return bool(values) and not is_mapped and all(kinds)
