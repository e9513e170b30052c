"""What a condition comes to when nobody sets its flags."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, Member, Parameter, Value, constant_of, source_of
from loadaudit.rules.syntax.scope import Scope, last_word, path_of

_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Lt: operator.lt, ast.LtE: operator.le,
}  # fmt: skip


def runs_by_default(model: Model, node: ast.AST, frame: Frame, within: ast.AST | None = None) -> bool:
    """False under a flag that is off by default. Only the conditions inside `within` count, if it is given."""
    first = getattr(within, "lineno", 0)
    conditions = (each for each in frame.scope.conditions(node) if each[0].lineno >= first)
    return all(default_truth(model, test, frame) in (wanted, None) for test, wanted in conditions)


def default_truth(model: Model, test: ast.expr, frame: Frame) -> bool | None:
    """None where it depends on more than defaults."""
    match test:
        case ast.Attribute() if any(path_of(each) == path_of(test) for each in frame.scope.stores):
            return None  # State, such as "warned already", and no setting.
        case ast.UnaryOp(ast.Not(), inner):
            truth = default_truth(model, inner, frame)
            return None if truth is None else not truth
        case ast.BoolOp(op, parts):
            decisive = isinstance(op, ast.Or)
            truths = [default_truth(model, part, frame) for part in parts]
            return decisive if decisive in truths else None if None in truths else not decisive
    found = {None if each is ... else bool(each) for each in _defaults(model, test, frame, 0)}
    return found.pop() if len(found) == 1 else None


def _defaults(model: Model, node: ast.expr, frame: Frame, depth: int) -> list[object]:
    values = model.values(node, frame) if depth < 4 else ()
    if isinstance(node, ast.Call) and last_word(node.func) == "getattr" and node.args[2:]:
        values = tuple(each for each in values if not isinstance(each, Member)) or model.values(node.args[2], frame)
    return [each for value in values for each in _default_of(model, value, depth + 1)] or [...]


def _default_of(model: Model, value: Value, depth: int) -> list[object]:
    match value:
        case Expression(ast.Compare(left, [comparison], [right]), frame) if type(comparison) in _COMPARISONS:
            pairs = [
                (a, b) for a in _defaults(model, left, frame, depth) for b in _defaults(model, right, frame, depth)
            ]
            return [_compare(comparison, *pair) for pair in pairs]
        case Parameter(Scope()) | Member() if depth < 4 and (passed := origins(model, [value], 1)) != [value]:
            found = [each for origin in passed for each in _default_of(model, origin, depth + 1)]
            return _declared_default(model, value, depth) if ... in found and isinstance(value, Parameter) else found
        case Member(name=name) if name.isidentifier() and isinstance(holder := source_of(value), (Parameter, Call)):
            near = holder.owner if isinstance(holder, Parameter) else holder.frame.scope
            declared = list(_options_named(model, name, near)) if isinstance(near, Scope) else []
            # Only a switch is taken at its default. A number such as a rank is set by every real run.
            return declared if declared and all(isinstance(each, bool) for each in declared) else [...]
        case Call(callee="bool" | "int", node=ast.Call(args=[inner])):
            return [_as_number(each) for each in _defaults(model, inner, value.frame, depth)]
        case Call() if value.name in knowledge.ENVIRONMENT_LOOKUPS or _looks_up_option(value):
            return [constant_of(each) for each in model.given(value, "default", 1)] or [None]
    return [constant_of(value)]


def _looks_up_option(call: Call) -> bool:
    """As `options.get("verbose", False)` does."""
    return call.name == ".get" and len(call.node.args) == 2 and isinstance(source_of(call.callee), Parameter)


def _declared_default(model: Model, parameter: Parameter, depth: int) -> list[object]:
    owner = parameter.owner
    assert isinstance(owner, Scope)
    if owner.is_class:
        return [constant_of(each) for each in model.field_default(owner, parameter.name)] or [...]
    written = model.default(owner, parameter.name, model.frame(owner))
    return [each for default in written for each in _defaults(model, default.node, default.frame, depth)] or [...]


def _options_named(model: Model, name: str, near: Scope) -> Iterator[object]:
    """The defaults that the project declares for a setting: in a configuration class, or as a command-line option."""
    pattern = rf"{re.escape(name)}\s*(:[^=\n]+)?=|--{re.escape(name).replace('_', '[-_]')}"
    found = (model.project.modules_mentioning(word, near, pattern) for word in sorted({name, name.rpartition("_")[2]}))
    for module in dict.fromkeys(each for modules in found for each in modules):
        for cls in (scope for scope in module.scopes if scope.is_class and name in scope.bindings):
            yield from map(constant_of, model.field_default(cls, name))
        for call in calls_to(model, module, knowledge.OPTION_DECLARATIONS) if "--" in module.source.text else ():
            spellings = map(constant_of, model.each(call.node.args, call.frame))
            if name in (str(each).lstrip("-").replace("-", "_") for each in spellings):
                action = [constant_of(each) for each in model.given(call, "action")]
                yield from [action == ["store_false"]] if action else map(constant_of, model.given(call, "default"))


def _compare(comparison: ast.cmpop, left: object, right: object) -> object:
    try:
        return ... if ... in (left, right) else _COMPARISONS[type(comparison)](left, right)
    except TypeError:
        return ...


def _as_number(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value
