"""Which attributes of the guarded packages an expression writes or reads."""

from __future__ import annotations

import ast

from loadaudit.rules.analysis.callers import arguments
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope, last_word
from loadaudit.rules.analysis.symbols import ANY_NAME, Literal, Made, Member, Parameter, Symbol, argument

SETTERS = {
    "set_default_dtype": "get_default_dtype",
    "set_default_device": "get_default_device",
    "set_default_tensor_type": "type",
    "set_grad_enabled": "is_grad_enabled",
    "set_num_threads": "get_num_threads",
    "set_float32_matmul_precision": "get_float32_matmul_precision",
    "set_sharing_strategy": "get_sharing_strategy",
    "set_detect_anomaly": "is_anomaly_enabled",
    "use_deterministic_algorithms": "are_deterministic_algorithms_enabled",
}
GLOBAL_SEEDS = {"random.seed", "numpy.random.seed", "torch.manual_seed", "torch.random.manual_seed"}
IMPORT_EFFECTS = {
    "set_start_method": "the multiprocessing start method",
    "set_sharing_strategy": "the tensor sharing strategy",
    "set_default_dtype": "the default dtype",
    "set_default_device": "the default device",
    "set_default_tensor_type": "the default tensor type",
    "set_grad_enabled": "the grad mode",
}
_PATCHERS = ("patch", "patch.object", "patch.multiple", "patch.dict")


def same_attribute(first: str, second: str) -> bool:
    """torch exports most things under several paths, so only the owner's last word and the attribute are compared."""
    pairs = zip(first.split(".")[:-3:-1], second.split(".")[:-3:-1], strict=False)
    return all(ANY_NAME in pair or pair[0] == pair[1] for pair in pairs)


def is_guarded(names: Names, dotted: str) -> bool:
    return any(dotted == package or dotted.startswith(package + ".") for package in names.project.options.guarded)


def is_own_code(names: Names, scope: Scope) -> bool:
    """A guarded package may set its own attributes."""
    return is_guarded(names, names.project.layout(scope).package)


def guarded(names: Names, symbol: Symbol, follow_parameters: bool = True) -> list[str]:
    """The dotted names in a guarded package that the symbol may stand for."""
    match symbol:
        case str():
            return [symbol] if is_guarded(names, symbol) else []
        case Parameter() if follow_parameters:
            passed = arguments(names, symbol, names.project.options.guarded)
            return [dotted for each in passed for dotted in guarded(names, each, follow_parameters=False)]
        case Member(owner=Parameter() as parameter, name="[]") if follow_parameters:
            passed = arguments(names, parameter, names.project.options.guarded)
            items = [item for each in passed if isinstance(each, Literal) for item in names.items(each)]
            return [dotted for item in items for dotted in guarded(names, item, follow_parameters=False)]
    return []


def read_by(names: Names, symbol: Symbol) -> list[str]:
    """The guarded attributes whose value the symbol may be."""
    if isinstance(symbol, Member) and symbol.name != "[]":
        return [f"{owner}.{symbol.name}" for owner in guarded(names, symbol.owner)]
    return guarded(names, symbol, follow_parameters=False)


def stored_to(names: Names, target: ast.expr, scope: Scope) -> list[str]:
    """What an assignment to `target` replaces."""
    if isinstance(target, ast.Attribute):
        return _attributes(names, target.value, [target.attr], scope)
    if not isinstance(target, ast.Subscript):
        return []
    if owner := _namespace_owner(target.value):
        return _attributes(names, owner, names.strings(target.slice, scope), scope)
    found = []
    for table in names.external(target.value, scope) if _may_be_imported(target.value, scope) else ():
        if table == "sys.modules":
            found += [module for module in names.strings(target.slice, scope) if is_guarded(names, module)]
        elif is_guarded(names, table):
            # Registering one's own type is what a dispatch table is for; replacing a built-in entry is a patch.
            keys = [key for key in names.external(target.slice, scope) if "." not in key or is_guarded(names, key)]
            found += [f"{table}[{key.rpartition('.')[2]}]" for key in keys]
    return found


def set_by(names: Names, call: ast.Call, scope: Scope) -> list[str]:
    """What a call such as `setattr` replaces, also where it is only handed over to be called later."""
    word, given = scope.spelled(call.func), call.args
    if given and isinstance(given[0], ast.Name) and given[0].id in ("setattr", "delattr"):
        word, given = given[0].id, given[1:]
    elif word in ("setattr", "delattr") and not names.external(call.func, scope) & {"setattr", "delattr"}:
        return []
    if word in ("setattr", "delattr") and len(given) > 1:
        return _attributes(names, given[0], names.strings(given[1], scope), scope)
    if word == "update" and isinstance(call.func, ast.Attribute) and (owner := _namespace_owner(call.func.value)):
        return _attributes(names, owner, [keyword.arg or ANY_NAME for keyword in call.keywords] or [ANY_NAME], scope)
    if word == "pop" and given and isinstance(call.func, ast.Attribute) and last_word(call.func.value) == "modules":
        return stored_to(names, ast.Subscript(call.func.value, given[0]), scope)
    return []


def mocked_by(names: Names, patcher: Symbol) -> list[str]:
    """What a `mock.patch` object replaces once it is started."""
    if not (isinstance(patcher, Made) and isinstance(patcher.by, str) and patcher.call):
        return []
    kind = patcher.by.removeprefix("unittest.").removeprefix("mock.")
    target = argument(patcher.call, "target", 0)
    if kind not in _PATCHERS or target is None:
        return []
    named = [text for text in names.strings(target, patcher.scope) if is_guarded(names, text)]
    if kind == "patch" or named:
        return named
    attribute = argument(patcher.call, "attribute", 1) if kind == "patch.object" else None
    return _attributes(
        names, target, names.strings(attribute, patcher.scope) if attribute else [ANY_NAME], patcher.scope
    )


def _namespace_owner(table: ast.expr) -> ast.expr | None:
    match table:
        case ast.Attribute(attr="__dict__", value=owner) | ast.Call(func=ast.Name(id="vars"), args=[owner]):
            return owner
    return None


def _attributes(names: Names, owner: ast.expr, attributes: list[str], scope: Scope) -> list[str]:
    if not _may_be_imported(owner, scope) or is_own_code(names, scope):
        return []
    owners = [
        dotted
        for symbol in names.resolve(owner, scope)
        if isinstance(symbol, str) or _looks_patched(symbol, attributes, scope)
        for dotted in guarded(names, symbol)
    ]
    return [f"{dotted}.{attribute}" for dotted in dict.fromkeys(owners) for attribute in attributes]


def _looks_patched(symbol: Symbol, attributes: list[str], scope: Scope) -> bool:
    """Whether a parameter's callers are worth finding. Most writes to a parameter only set a field of an instance."""
    parameter = symbol.owner if isinstance(symbol, Member) else symbol
    if not isinstance(parameter, Parameter):
        return False
    function = parameter.function
    if any(name == ANY_NAME or name.startswith("__") for name in attributes) or function.children or scope.children:
        return True
    lines = "\n".join(scope.source.lines[scope.line - 1 : scope.last_line])
    saves_old_value = any(lines.count(f".{name}") > 1 for name in attributes)
    return saves_old_value or any(function.name in other.called for other in function.module.walk())


def _may_be_imported(expression: ast.expr, scope: Scope) -> bool:
    """False for `self` and for fields that the class sets to no name, without reading its bases."""
    field = None
    while isinstance(expression, (ast.Attribute, ast.Subscript)):
        field, expression = getattr(expression, "attr", None), expression.value
    method = scope.binder(expression.id) if isinstance(expression, ast.Name) else None
    if not (method and method.parent and isinstance(expression, ast.Name) and method.receiver == expression.id):
        return True
    bindings = [*method.parent.fields.get(field or "", ()), *method.parent.bindings.get(field or "", ())]
    return any(
        isinstance(binding.value, (ast.Name, ast.Attribute))
        or (isinstance(binding.value, ast.Call) and last_word(binding.value.func) in ("getattr", "import_module"))
        for binding in bindings
    )


def writes_guarded(names: Names, scope: Scope) -> bool:
    key = ("writes", scope)
    if key not in names.project.memo:
        names.project.memo[key] = any(stored_to(names, store, scope) for store in scope.stores) or (
            scope.mentions("setattr", "delattr", "__dict__", "vars", "modules")
            and any(set_by(names, call, scope) for call in scope.calls)
        )
    return bool(names.project.memo[key])


def is_setting(dotted: str) -> bool:
    *owners, _ = dotted.split(".")
    return any(owner in ("backends", "deterministic") or owner.endswith("config") for owner in owners[1:])
