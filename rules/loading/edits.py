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
from loadaudit.rules.model.values import Call, Expression, Frame, constant_of, made_by, source_of
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.reaching import reaching
from loadaudit.rules.syntax.scope import Scope, constant, last_word, operands, receiver_of, start_of, walk

_MAX_DEPTH = 8
_DRIFTS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


def drifting_edits(model: Model, frame: Frame) -> Iterator[tuple[ast.expr, str]]:
    """Each edit that works from a stored sample's own value, and so adds up, with the field that stores it."""
    scope = frame.scope
    edits: list[tuple[ast.expr, ast.expr]] = []
    for target, value in scope.assignments:
        if isinstance(target, ast.Subscript) and _builds_on(model, target, value, frame):
            edits.append((target, target.value))
    edits += [(call.node, on) for call in model.calls_in(frame, knowledge.IN_PLACE) if (on := receiver_of(call.node))]
    for statement in scope.find(ast.AugAssign):
        if _edits_an_array(model, statement, frame):
            edits.append((statement.target, statement.target))
    for node, sample in edits:
        field = _stored_in(model, sample, frame, _MAX_DEPTH)
        # A test of the sample itself may let the edit happen only once.
        if field and variable(sample, scope) not in variables((test for test, _ in scope.conditions(node)), scope):
            yield node, field


def _edits_an_array(model: Model, statement: ast.AugAssign, frame: Frame) -> bool:
    """`+=` changes an array or a list in place, but only rebinds a number. So the code must show that it is none."""
    target, scope = statement.target, frame.scope
    is_entry = isinstance(target, ast.Subscript) and isinstance(constant(target.slice), str)
    if not (is_entry or isinstance(target, ast.Name)) or not isinstance(statement.op, _DRIFTS):
        return False
    if _stored_in(model, target, frame, _MAX_DEPTH) is None:
        return False
    terms = model.each([each for each in walk(statement.value) if isinstance(each, (ast.Name, ast.Call))], frame)
    if isinstance(statement.value, ast.List) or any(made_by(each) in knowledge.DRAWS for each in terms):
        return True
    written = ast.unparse(target)
    uses = (each for each in scope.find(type(target)) if ast.unparse(each) == written)
    return any(_is_used_as_array(model, each, frame) for each in uses) or _is_row_of_array(model, target, frame)


def _is_used_as_array(model: Model, use: ast.expr, frame: Frame) -> bool:
    match frame.scope.parents[use]:
        case ast.Subscript(value=indexed):
            return indexed is use
        case ast.Attribute(attr=name):
            return name in knowledge.ARRAY_ATTRIBUTES.words
        case ast.Call(args=[first, *_]) as call:
            return first is use and model.is_call_to(call, frame, knowledge.TAKES_ARRAY)
    return False


def _is_row_of_array(model: Model, item: ast.expr, frame: Frame) -> bool:
    """By how the store is made: any item of a tensor is a view, and so is a row of a table of numbers."""
    for value in model.values(item, frame):
        made = source_of(value)
        if isinstance(made, Call) and made.name in knowledge.KEEPS_IN_MEMORY:
            shapes = [each for each in operands(made.node) if isinstance(each, ast.Tuple) and each.elts[1:]]
            is_tensor = made.name.startswith("torch.") and made.name != "torch.load"
            if is_tensor or shapes or made.name == "numpy.stack":
                return True
    return False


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
    if isinstance(node, ast.BinOp) and isinstance(node.op, _DRIFTS):
        yield from _terms(node.left)
        yield from _terms(node.right)
    else:
        yield node


def _stored_in(model: Model, node: ast.expr, frame: Frame, depth: int) -> str | None:
    """The field that the expression is surely an item of, or a part or a view of such an item."""
    scope = frame.scope
    spend(4)
    sources: list[Expression] = []
    match node:
        case ast.Subscript(store, index) if field := _field_named(store, scope):
            is_sample = isinstance(index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index, ast.Name)
            return field if is_sample and _keeps_in_memory(model, store, frame) else None
        case ast.Subscript(inner, ast.Constant(str(key))):
            sources = _entries(model, Expression(inner, frame), key, depth)
        case ast.Subscript(inner, ast.Constant(int())):
            sources = [Expression(inner, frame)]
        case ast.Subscript(inner, ast.Slice() | ast.Tuple()) if _slices_an_array(node):
            sources = [Expression(inner, frame)]
        case ast.Call() if model.is_call_to(node, frame, knowledge.GIVES_VIEW | knowledge.IN_PLACE):
            is_method = model.calls(node, frame)[0].name.startswith(".")
            sources = [
                Expression(each, frame) for each in ([receiver_of(node)] if is_method else node.args[:1]) if each
            ]
        case ast.Call() | ast.Name():
            sources = _sources_of(model, node, frame)
    fields = [_stored_in(model, each.node, each.frame, depth - 1) for each in sources] if depth else []
    return fields[0] if fields and all(fields) else None


def _sources_of(model: Model, node: ast.expr, frame: Frame) -> list[Expression]:
    """What a variable was last given, or what a helper returns."""
    if isinstance(node, ast.Call):
        return [Expression(each, helper) for helper in model.callees(node, frame) for each in helper.scope.returns]
    if not isinstance(node, ast.Name) or node.id not in frame.scope.bindings:
        return []
    found: list[Expression] = []
    for binding in reaching([each for each in frame.scope.bindings[node.id] if not each.adds], start_of(node)):
        if binding.value is None and frame.call is not None:
            found += model.passed(frame, node.id)
        else:
            found.append(Expression(binding.value if isinstance(binding.value, ast.expr) else UNSEEN, frame))
    return found


def _entries(model: Model, mapping: Expression, key: str, depth: int) -> list[Expression]:
    """What a dict has under the key: the entry of a new dict, else the dict itself, of which the entry is a part."""
    node, frame = mapping
    if not depth:
        return [Expression(UNSEEN, frame)]
    inner = _sources_of(model, node, frame)
    match node:
        case ast.Name(name) if assigned := _assigned_entries(name, key, node, frame.scope):
            return [Expression(each, frame) for each in assigned]
        case ast.Dict(keys, values):
            for written, value in reversed(list(zip(keys, values, strict=True))):
                if written is None:
                    return _entries(model, Expression(value, frame), key, depth - 1)
                if constant(written) == key:
                    return [Expression(value, frame)]
        case ast.Call() if model.is_call_to(node, frame, knowledge.SHALLOW_COPIES):
            if named := [each.value for each in node.keywords if each.arg == key]:
                return [Expression(named[0], frame)]
            inner = [Expression(each, frame) for each in node.args[:1] or filter(None, [receiver_of(node)])]
    return [entry for each in inner for entry in _entries(model, each, key, depth - 1)] or [mapping]


def _assigned_entries(name: str, key: str, use: ast.Name, scope: Scope) -> list[ast.expr]:
    """What the scope puts under the key above the use, as in `sample["x"] = sample["x"].copy()`."""
    found = []
    for binding in scope.bindings.get(name, ()):
        if binding.adds and binding.start <= start_of(use) and isinstance(binding.value, ast.Dict):
            pairs = zip(binding.value.keys, binding.value.values, strict=True)
            found += [value for written, value in pairs if constant(written) == key]
    return found


def _field_named(store: ast.expr, scope: Scope) -> str | None:
    """The field of `self` that the expression is, also under a local name."""
    bindings = (
        [each for each in scope.bindings.get(store.id, ()) if not each.adds] if isinstance(store, ast.Name) else []
    )
    written = bindings[0].value if len(bindings) == 1 else store
    return written.attr if isinstance(written, ast.Attribute) and scope.is_receiver(written.value) else None


def _slices_an_array(node: ast.Subscript) -> bool:
    """`points[:, :3]` is a view. A single slice may be the copy of a list."""
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else []
    return bool(parts) and all(isinstance(each, (ast.Slice, ast.Constant)) for each in parts)


def _keeps_in_memory(model: Model, store: ast.expr, frame: Frame) -> bool:
    values = [each for each in origins(model, model.values(store, frame)) if constant_of(each) is not None]
    is_mapped = any(isinstance(each, Call) and model.argument(each, "mmap_mode") for each in values)
    kinds = (
        made_by(each) in knowledge.KEEPS_IN_MEMORY or (isinstance(each, Expression) and is_container(each))
        for each in values
    )
    return bool(values) and not is_mapped and all(kinds)
