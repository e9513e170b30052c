"""Which attributes of the guarded packages an expression writes or reads."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import (
    ANY_NAME,
    ITEM,
    Call,
    Expression,
    Frame,
    Function,
    Member,
    Parameter,
    Value,
    made_by,
    source_of,
)
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, last_word, path_of, root_of


def same_attribute(first: str, second: str) -> bool:
    """torch exports most things under several paths, so only the owner's last word and the attribute are compared."""
    pairs = zip(first.split(".")[:-3:-1], second.split(".")[:-3:-1], strict=False)
    return all(ANY_NAME in pair or pair[0] == pair[1] for pair in pairs)


def is_guarded(model: Model, dotted: str) -> bool:
    return any(dotted == package or dotted.startswith(package + ".") for package in model.options.guarded)


def is_own_code(model: Model, scope: Scope) -> bool:
    """A guarded package may set its own attributes."""
    return is_guarded(model, model.project.layout(scope).package)


def _guarded(model: Model, values: list[Value]) -> list[str]:
    return [each for each in values if isinstance(each, str) and is_guarded(model, each)]


def read_by(model: Model, value: Value) -> list[str]:
    """The guarded attributes whose value this may be."""
    if isinstance(value, Member) and value.name != ITEM and isinstance(source_of(value), Parameter):
        return [f"{owner}.{value.name}" for owner in _guarded(model, origins(model, [value.owner]))]
    return _guarded(model, [value])


def stored_to(model: Model, target: ast.expr, value: ast.expr | None, frame: Frame) -> list[str]:
    """What an assignment of `value` to `target` replaces."""
    if isinstance(target, ast.Attribute):
        return attributes_of(model, target.value, [target.attr], value, frame)
    if not isinstance(target, ast.Subscript):
        return []
    if owner := _namespace_owner(target.value):
        return attributes_of(model, owner, model.strings(target.slice, frame), value, frame)
    if not _may_be_imported(model, target.value, frame.scope):
        return []
    # The key is looked at first: nearly always it shows at once that this is the project's own table.
    modules = [text for text in model.strings(target.slice, frame) if is_guarded(model, text)]
    # Registering one's own type is what a dispatch table is for; replacing a built-in entry is a patch.
    keys = [key for key in model.library_names(target.slice, frame) if "." not in key or is_guarded(model, key)]
    found = []
    for table in model.library_names(target.value, frame) if modules or keys else ():
        if table == "sys.modules":
            found += modules
        elif is_guarded(model, table):
            found += [f"{table}[{key.rpartition('.')[2]}]" for key in keys]
    return found


def is_deferred_write(model: Model, call: ast.Call, frame: Frame) -> bool:
    """`setattr` handed over to be called later, as to `ExitStack.callback`."""
    return bool(call.args) and last_word(call.args[0]) in knowledge.ATTRIBUTE_WRITERS.words


def set_by(model: Model, call: ast.Call, frame: Frame) -> tuple[list[str], ast.expr | None]:
    """What a call such as `setattr` replaces, and with what. A deletion has no value."""
    word, given = last_word(call.func), call.args
    deferred = is_deferred_write(model, call, frame)
    if deferred or (
        word in knowledge.ATTRIBUTE_WRITERS.words and model.is_call_to(call, frame, knowledge.ATTRIBUTE_WRITERS)
    ):
        given = given[deferred:]
        value = given[2] if given[2:] else None
        return (
            attributes_of(model, given[0], model.strings(given[1], frame), value, frame) if given[1:] else []
        ), value
    if word == "update" and isinstance(call.func, ast.Attribute) and (owner := _namespace_owner(call.func.value)):
        value = [*(each.value for each in call.keywords), *given, call][0]
        return attributes_of(
            model, owner, [each.arg or ANY_NAME for each in call.keywords] or [ANY_NAME], value, frame
        ), value
    if word == "pop" and given and isinstance(call.func, ast.Attribute) and last_word(call.func.value) == "modules":
        return stored_to(model, ast.Subscript(call.func.value, given[0]), None, frame), None
    return [], None


def mocked_by(model: Model, patcher: Value) -> list[str]:
    """What a `mock.patch` object replaces once it is started."""
    if not isinstance(patcher, Call) or patcher.name not in knowledge.MOCK_PATCHERS:
        return []
    found: list[str] = []
    for target in model.argument(patcher, "target", 0):
        found += [text for text in model.strings(target.node, target.frame) if is_guarded(model, text)]
        if not patcher.name.endswith(".patch"):
            named = model.argument(patcher, "attribute", 1) if patcher.name.endswith(".object") else []
            names = [text for each in named for text in model.strings(each.node, each.frame)] or [ANY_NAME]
            found += [f"{owner}.{name}" for owner in _guarded(model, model.evaluated([target])) for name in names]
    return found


def _namespace_owner(table: ast.expr) -> ast.expr | None:
    match table:
        case ast.Attribute(attr="__dict__", value=owner) | ast.Call(func=ast.Name(id="vars"), args=[owner]):
            return owner
    return None


def attributes_of(model: Model, owner: ast.expr, names: list[str], value: ast.expr | None, frame: Frame) -> list[str]:
    if not _may_be_imported(model, owner, frame.scope):
        return []
    values = list(model.values(owner, frame))
    passed = [each for each in values if isinstance(source_of(each), Parameter)]
    if passed and _replaces_behaviour(model, owner, names, value, frame):
        values += origins(model, passed)
    owners = dict.fromkeys(_guarded(model, values))
    if owners and _is_instance(model, owner, names, frame):
        return []
    return [f"{dotted}.{name}" for dotted in owners for name in names]


def _is_instance(model: Model, owner: ast.expr, names: list[str], frame: Frame) -> bool:
    """For what may be a class or its object: whether the write is reached only for the object."""
    if names == ["__class__"] and any(isinstance(each, Parameter) for each in model.values(owner, frame)):
        return True  # On a class it would swap the metaclass, which Python refuses for nearly all of them.
    return any(_shows_instance(model, test, holds, owner, frame) for test, holds in frame.scope.conditions(owner))


def _shows_instance(model: Model, test: ast.expr, holds: bool, owner: ast.expr, frame: Frame) -> bool:
    """Whether this outcome of the test shows that `owner` is neither a class nor a module."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return _shows_instance(model, inner, not holds, owner, frame)
        case ast.BoolOp(operator, parts) if isinstance(operator, ast.And) is holds:
            return any(_shows_instance(model, part, holds, owner, frame) for part in parts)
        case ast.Call(args=[tested, *kinds]) if path_of(tested) == path_of(owner) != "":
            if model.is_call_to(test, frame, knowledge.TESTS_FOR_CLASS):
                return not holds
            if kinds and model.is_call_to(test, frame, knowledge.TESTS_TYPE):
                named = model.each(kinds[0].elts if isinstance(kinds[0], ast.Tuple) else kinds[:1], frame)
                if holds:
                    return not any(each in knowledge.NAMESPACE_TYPES for each in named)
                return "type" in named
    return False


def _replaces_behaviour(model: Model, owner: ast.expr, names: list[str], value: ast.expr | None, frame: Frame) -> bool:
    """For a write to a parameter. Most of those only set a field of an instance, or put a marker on a class."""
    scope = frame.scope
    if any(name == ANY_NAME or name.startswith("__") or name in knowledge.TORCH_METHODS.words for name in names):
        return True
    spend(len(scope.assignments) // 8)
    saved = (given for _, given in scope.assignments if isinstance(given, ast.Attribute) and given.attr in names)
    if isinstance(owner, ast.Name) and any(last_word(each.value) == owner.id for each in saved):
        return True
    values = list(model.values(value, frame)) if isinstance(value, (ast.Name, ast.Attribute, ast.Lambda)) else []
    if isinstance(value, ast.Call):
        wraps_old = any(isinstance(each, ast.Attribute) and each.attr in names for each in value.args)
        return wraps_old or model.is_call_to(value, frame, knowledge.PARTIALS)
    if isinstance(owner, ast.Name) and (scope.name in scope.module.calls_by_word or not scope.owner):
        values = origins(model, values, 2)
    return any(_is_callable(model, each) for each in values)


def _is_callable(model: Model, value: Value) -> bool:
    is_lambda = isinstance(value, Expression) and isinstance(value.node, ast.Lambda)
    return is_lambda or isinstance(value, (Function, Scope)) or made_by(value) in knowledge.PARTIALS


def _may_be_imported(model: Model, node: ast.expr, scope: Scope) -> bool:
    """False for `self`, and for a field that the class only ever sets to a display, a constant or a new object."""
    root = root_of(node)
    if not model.gated or not scope.is_receiver(root):
        return True
    field = ""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        field, node = getattr(node, "attr", field), node.value
    cls = scope.owner
    bindings = [*cls.fields.get(field, ()), *cls.bindings.get(field, ())] if cls else []
    return any(
        isinstance(each.value, (ast.Name, ast.Attribute, ast.IfExp, ast.BoolOp))
        or (
            isinstance(each.value, ast.Call)
            and last_word(each.value.func) in ("getattr", *knowledge.MODULE_LOOKUPS.words)
        )
        for each in bindings
        if not each.adds
    )
