"""What a condition comes to when nobody sets its flags."""

from __future__ import annotations

import ast
import itertools
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from loadaudit.rules import knowledge
from loadaudit.rules.model.base import MAX_MEANINGS, remembered
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, Member, Parameter, Value, constant_of, source_of
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, last_word, path_of

_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Lt: operator.lt, ast.LtE: operator.le,
}  # fmt: skip
_MAX_DEPTH = 4

Defaults = frozenset[object]
"""The constants that an expression may come to, with Ellipsis for any other value. As a set, it cannot multiply."""
_NOT_KNOWN: Defaults = frozenset([...])


def runs_by_default(model: Model, node: ast.AST, frame: Frame, within: ast.AST | None = None) -> bool:
    """False under a flag that is off by default. Only the conditions inside `within` count, if it is given."""
    first = getattr(within, "lineno", 0)
    conditions = (each for each in frame.scope.conditions(node) if each[0].lineno >= first)
    return all(default_truth(model, test, frame) in (wanted, None) for test, wanted in conditions)


@remembered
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


@remembered
def _defaults(model: Model, node: ast.expr, frame: Frame, depth: int) -> Defaults:
    values = model.values(node, frame) if depth < _MAX_DEPTH else ()
    if isinstance(node, ast.Call) and last_word(node.func) == "getattr" and node.args[2:]:
        values = tuple(each for each in values if not isinstance(each, Member)) or model.values(node.args[2], frame)
    return _merged(_default_of(model, value, depth + 1) for value in values)


def _merged(parts: Iterable[Iterable[object]]) -> Defaults:
    """All the defaults of the parts. One that is not known, or too many to compare in pairs, ends the search."""
    found: set[object] = set()
    for part in parts:
        spend(2)
        found.update(part)
        if ... in found or len(found) > MAX_MEANINGS:
            return _NOT_KNOWN
    return frozenset(found) or _NOT_KNOWN


@remembered
def _default_of(model: Model, value: Value, depth: int) -> Defaults:
    match value:
        case Expression(ast.Compare(left, [comparison], [right]), frame) if type(comparison) in _COMPARISONS:
            pairs = itertools.product(_defaults(model, left, frame, depth), _defaults(model, right, frame, depth))
            return _merged([_compare(comparison, *pair)] for pair in pairs)
        case Parameter(Scope()) | Member() if depth < _MAX_DEPTH and (passed := origins(model, [value], 1)) != [value]:
            found = _merged(_default_of(model, origin, depth + 1) for origin in passed)
            if ... in found and isinstance(value, Parameter):
                return _declared_default(model, value, depth)
            return found
        case Member(name=name) if name.isidentifier() and isinstance(holder := source_of(value), (Parameter, Call)):
            near = holder.owner if isinstance(holder, Parameter) else holder.frame.scope
            return _switch_named(model, name, near) if isinstance(near, Scope) else _NOT_KNOWN
        case Call(callee="bool" | "int", node=ast.Call(args=[inner])):
            return frozenset(map(_as_number, _defaults(model, inner, value.frame, depth)))
        case Call() if value.name in knowledge.ENVIRONMENT_LOOKUPS or _looks_up_option(value):
            return frozenset(map(constant_of, model.given(value, "default", 1))) or frozenset([None])
    return frozenset([constant_of(value)])


def _switch_named(model: Model, name: str, near: Scope) -> Defaults:
    """Only a switch is taken at its default. A number such as a rank is set by every real run."""
    declared = _options_named(model, name, near.module)
    if declared and all(isinstance(each, bool) for each in declared):
        return frozenset(declared)
    return _NOT_KNOWN


def _looks_up_option(call: Call) -> bool:
    """As `options.get("verbose", False)` does."""
    return call.name == ".get" and len(call.node.args) == 2 and isinstance(source_of(call.callee), Parameter)


def _declared_default(model: Model, parameter: Parameter, depth: int) -> Defaults:
    owner = parameter.owner
    assert isinstance(owner, Scope)
    if owner.is_class:
        return _merged([map(constant_of, model.field_default(owner, parameter.name))])
    written = model.default(owner, parameter.name, model.frame(owner))
    return _merged(_defaults(model, default.node, default.frame, depth) for default in written)


@remembered
def _options_named(model: Model, name: str, near: Scope) -> list[object]:
    """The defaults that the project declares for a setting: in a configuration class, or as a command-line option."""
    pattern = rf"{re.escape(name)}\s*(:[^=\n]+)?=|--{re.escape(name).replace('_', '[-_]')}"
    found = (model.project.modules_mentioning(word, near, pattern) for word in sorted({name, name.rpartition("_")[2]}))
    declared: list[object] = []
    for module in dict.fromkeys(each for modules in found for each in modules):
        for cls in (scope for scope in module.scopes if scope.is_class and name in scope.bindings):
            declared += map(constant_of, model.field_default(cls, name))
        for call in _command_line_options(model, module).get(name, ()):
            if action := [constant_of(each) for each in model.given(call, "action")]:
                declared.append(action == ["store_false"])
            else:
                declared += map(constant_of, model.given(call, "default"))
    return declared


@remembered
def _command_line_options(model: Model, module: Scope) -> dict[str, list[Call]]:
    """The calls that declare an option, by the attribute that will hold its value."""
    found: dict[str, list[Call]] = {}
    if "--" in module.source.text:
        for call in calls_to(model, module, knowledge.OPTION_DECLARATIONS):
            for spelling in model.each(call.node.args, call.frame):
                found.setdefault(str(constant_of(spelling)).lstrip("-").replace("-", "_"), []).append(call)
    return found


def _compare(comparison: ast.cmpop, left: object, right: object) -> object:
    try:
        return ... if ... in (left, right) else _COMPARISONS[type(comparison)](left, right)
    except TypeError:
        return ...


def _as_number(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value
