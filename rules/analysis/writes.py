"""The writes to guarded attributes in a scope, and whether each puts an original back or replaces it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from loadaudit.rules.analysis.callers import arguments
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.symbols import ANY_NAME, Literal, Member, Parameter, constant
from loadaudit.rules.analysis.targets import read_by, same_attribute, set_by, stored_to

_LOOKUPS = {"getattr", "get", "pop", "popleft", "staticmethod", "classmethod"}
_UNDO_NAME = re.compile(r"restore|undo|revert|reset|^_*un|tear_?down|clean|exit|stop|disable|remove", re.IGNORECASE)


class Origin(Enum):
    """Where a written value comes from."""

    ORIGINAL = "the same attribute, read earlier"
    STORED = "a container or field that may hold the original"
    NEW = "anything else"


@dataclass(eq=False)
class Write:
    site: Site
    node: cst.CSTNode
    targets: list[str]
    value: cst.BaseExpression | None
    """None for a deletion."""

    @property
    def name(self) -> str:
        return self.targets[0].replace(f".{ANY_NAME}", ".*")

    def is_read_by(self, site: Site, value: cst.CSTNode) -> bool:
        read = [dotted for symbol in site.resolve(value) for dotted in read_by(site.names, symbol)]
        return any(same_attribute(dotted, target) for dotted in read for target in self.targets)

    @cached_property
    def is_deferred(self) -> bool:
        """Whether the write is only handed over, as to `ExitStack.callback`, to happen later."""
        handed = isinstance(self.node, cst.Call) and self.site.code(self.node.args[0].value) in ("setattr", "delattr")
        return handed or self.site.enclosing(self.node, cst.Lambda) is not None

    @cached_property
    def has_derived_name(self) -> bool:
        """As in `setattr(cls, f"_old_{name}", ...)`: a backup slot, or a marker."""
        names = (
            self.site.resolve(self.node.args[1].value) if isinstance(self.node, cst.Call) and self.node.args[1:] else []
        )
        derived = any(isinstance(each, Literal) and isinstance(each.node, (ast.JoinedStr, ast.BinOp)) for each in names)
        return derived and self.origin is Origin.ORIGINAL

    @cached_property
    def origin(self) -> Origin:
        site, value = self.site, self.value
        if value is None:
            return Origin.ORIGINAL
        if isinstance(value, cst.Call) and site.spelled(value.func) not in _LOOKUPS:
            return Origin.NEW
        symbols = [s for s in site.resolve(value) if not (isinstance(s, Literal) and constant(s.node) is None)]
        seen_into = [each for each in symbols if not isinstance(each, Member) or read_by(site.names, each)]
        if seen_into and all(self._is_original(read_by(site.names, symbol)) for symbol in seen_into):
            return Origin.ORIGINAL
        if isinstance(value, (cst.Subscript, cst.Call)) or site.enclosing(self.node, cst.Finally, cst.ExceptHandler):
            return Origin.STORED
        for symbol in symbols:
            if isinstance(symbol, Parameter):
                passed = arguments(site.names, symbol)
                if any(self._is_original(read_by(site.names, each)) for each in passed):
                    return Origin.ORIGINAL
            elif (
                isinstance(symbol, Member)
                or self._is_original(read_by(site.names, symbol))
                or (isinstance(symbol, str) and self._is_backup_of_target(symbol))
            ):
                return Origin.STORED
        # `def restore(original): torch.load = original` differs from a patch in nothing but its name.
        only_undoes = site.scope.called <= {"setattr"} and _UNDO_NAME.search(site.scope.name)
        return Origin.STORED if not symbols or only_undoes else Origin.NEW

    def _is_original(self, read: list[str]) -> bool:
        return any(same_attribute(dotted, target) for dotted in read for target in self.targets)

    def _is_backup_of_target(self, dotted: str) -> bool:
        return any(names_backup(dotted, target) or dotted.endswith(".__wrapped__") for target in self.targets)


def names_backup(slot: str, original: str) -> bool:
    slot, original = slot.rpartition(".")[2], original.rpartition(".")[2]
    return slot != original and original.strip("_") in slot


def writes_in(site: Site) -> list[Write]:
    key = ("write list", site.scope)
    if key not in site.names.project.memo:
        site.names.project.memo[key] = sorted(_writes_in(site), key=lambda write: site.start(write.node))
    found: list[Write] = site.names.project.memo[key]
    return found


def _writes_in(site: Site) -> Iterator[Write]:
    deleted = [(target, None) for statement in site.find(cst.Del) for target in _each(statement.target)]
    for target, value in [*site.assignments(), *deleted]:
        if targets := stored_to(site.names, site.term(target), site.scope):
            yield Write(site, target, targets, value)
    for call in site.find(cst.Call):
        if call.args and (targets := set_by(site.names, site.call_term(call), site.scope)):
            removes = {site.spelled(call.func), site.code(call.args[0].value)} & {"delattr", "pop"}
            yield Write(site, call, targets, None if removes else call.args[-1].value)


def _each(target: cst.BaseExpression) -> list[cst.BaseExpression]:
    return [element.value for element in target.elements] if isinstance(target, (cst.Tuple, cst.List)) else [target]


def fills_gap(write: Write) -> bool:
    """Whether it is a polyfill."""
    site = write.site
    for outer in site.ancestors(write.node):
        if isinstance(outer, cst.If) and _presence(write, outer.test) is (not site.holds(outer.body, write.node)):
            return True
        if isinstance(outer, cst.ExceptHandler) and outer.type and site.code(outer.type) == "AttributeError":
            return True
    for guard in site.find(cst.If):
        leaves = site.has(guard.body, cst.Return, cst.Continue) and not site.holds(guard, write.node)
        if leaves and site.line(guard) < site.line(write.node) and _presence(write, guard.test):
            return True
    return False


def _presence(write: Write, test: cst.BaseExpression) -> bool | None:
    """True if the test holds where the written attribute exists, False if where it is missing."""
    site = write.site
    match test:
        case (
            cst.UnaryOperation(operator=cst.Not(), expression=inner)
            | cst.Comparison(
                left=inner, comparisons=[cst.ComparisonTarget(operator=cst.Is(), comparator=cst.Name(value="None"))]
            )
        ):
            present = _presence(write, inner)
            return None if present is None else not present
        case cst.BooleanOperation():
            return next((p for side in (test.left, test.right) if (p := _presence(write, side)) is not None), None)
        case cst.Call(args=[owner, name, *_]) if site.spelled(test.func) in ("hasattr", "getattr"):
            lookup = ast.Subscript(ast.Attribute(site.term(owner.value), "__dict__"), site.term(name.value))
            return True if set(stored_to(site.names, lookup, site.scope)) & set(write.targets) else None
        case cst.Comparison(comparisons=[cst.ComparisonTarget(operator=cst.In() | cst.NotIn() as operator)]):
            asked = site.names.strings(site.term(test.left), site.scope)
            if any(target in asked or target.rpartition(".")[2] in set(asked) - {ANY_NAME} for target in write.targets):
                return isinstance(operator, cst.In)
    return None
