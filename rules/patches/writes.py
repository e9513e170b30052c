"""The writes to guarded attributes in a file, and whether each puts an original back or replaces it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from loadaudit.rules import knowledge
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import (
    ANY_NAME,
    Call,
    Expression,
    Frame,
    Instance,
    Member,
    Parameter,
    Value,
    constant_of,
)
from loadaudit.rules.patches.targets import attributes_of, is_deferred_write, read_by, same_attribute, set_by, stored_to
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, constant, last_word, path_of, receiver_of, start_of

_LOOKUPS = knowledge.TAKES_ITEM | knowledge.Names("getattr staticmethod classmethod")
_WRITING_WORDS = (*knowledge.ATTRIBUTE_WRITERS.words, "__dict__", "vars", "modules")


class Origin(Enum):
    """Where a written value comes from."""

    ORIGINAL = "the same attribute, read earlier"
    STORED = "a container or field that may hold the original"
    NEW = "anything else"


@dataclass(eq=False)
class Write:
    model: Model
    scope: Scope
    node: ast.expr
    targets: list[str]
    value: ast.expr | None
    """None for a deletion."""

    @property
    def frame(self) -> Frame:
        return self.model.frame(self.scope)

    @property
    def name(self) -> str:
        return self.targets[0].replace(f".{ANY_NAME}", ".*")

    @property
    def attribute(self) -> str:
        return self.targets[0].rpartition(".")[2]

    def is_original(self, value: Value) -> bool:
        return any(same_attribute(read, target) for read in read_by(self.model, value) for target in self.targets)

    def is_read_by(self, node: ast.expr, scope: Scope) -> bool:
        return any(map(self.is_original, self.model.values(node, self.model.frame(scope))))

    @cached_property
    def is_deferred(self) -> bool:
        """Whether the write is only handed over, as to `ExitStack.callback`, to happen later."""
        handed = isinstance(self.node, ast.Call) and is_deferred_write(self.model, self.node, self.frame)
        return handed or self.scope.enclosing(self.node, ast.Lambda) is not None

    @cached_property
    def has_derived_name(self) -> bool:
        """As in `setattr(cls, f"_old_{name}", ...)`: a backup slot, or a marker."""
        names = self.model.each(self.node.args[1:2], self.frame) if isinstance(self.node, ast.Call) else []
        derived = any(
            isinstance(each, Expression) and isinstance(each.node, (ast.JoinedStr, ast.BinOp)) for each in names
        )
        return derived and self.origin is Origin.ORIGINAL

    @cached_property
    def only_adjusts(self) -> bool:
        """A counter that goes up or down from its own value, or a table that is emptied."""
        if isinstance(self.value, (ast.Dict, ast.List)):
            return not getattr(self.value, "keys", None) and not getattr(self.value, "elts", None)
        sums = [each for each in ast.walk(self.value) if isinstance(each, ast.BinOp)] if self.value else []
        return any(isinstance(constant(each.right), int) and self.is_read_by(each.left, self.scope) for each in sums)

    @cached_property
    def origin(self) -> Origin:
        model, value = self.model, self.value
        if value is None:
            return Origin.ORIGINAL
        if isinstance(value, ast.Call) and not model.is_call_to(value, self.frame, _LOOKUPS):
            found = model.values(value, self.frame)
            return Origin.ORIGINAL if found and all(map(self.is_original, found)) else Origin.NEW
        values = [each for each in model.values(value, self.frame) if constant_of(each) is not None]
        seen_into = [each for each in values if not isinstance(each, Member) or read_by(model, each)]
        if seen_into and all(map(self.is_original, seen_into)):
            return Origin.ORIGINAL
        if isinstance(value, (ast.Subscript, ast.Call)) or self.scope.is_in_cleanup(self.node):
            return Origin.STORED
        if any(map(self.is_original, origins(model, [each for each in values if isinstance(each, Parameter)]))):
            return Origin.ORIGINAL
        if any(map(self._is_backup, values)):
            return Origin.ORIGINAL
        is_stored = (isinstance(each, Member) or self.is_original(each) for each in values)
        return Origin.STORED if not values or any(is_stored) else Origin.NEW

    def _is_backup(self, value: Value) -> bool:
        """A slot in which the project keeps the original, or a parameter for the original that a patch returned."""
        if isinstance(value, Member) and isinstance(value.owner, Instance):
            return any(map(self.is_original, origins(self.model, [value], 1)))
        modules = [self.scope.module, *_assigning(self.model, self.scope.module, self.attribute)]
        if isinstance(value, Parameter):
            patches = (each for module in modules for each in _returning(self.model, module).writing(self.targets))
            rivals = (each for each in patches if set(each.targets) & set(self.targets))
            others = (each.scope for each in rivals if each.scope is not self.scope)
            return any(self.is_read_by(given, scope) for scope in others for given in scope.returns)
        if not isinstance(value, str):
            return False
        slots = (each for module in modules for each in _indexed(self.model, module).writing([value]))
        return value.endswith(".__wrapped__") or any(
            each is not self and each.value is not None and self.is_read_by(each.value, each.scope) for each in slots
        )

    @property
    def writes_elsewhere(self) -> list[Write]:
        """The writes in the nearest other files that assign an attribute of the same name."""
        modules = _assigning(self.model, self.scope.module, self.attribute)
        return [each for module in modules for each in writes_in(self.model, module)]


class WriteIndex:
    """Writes by attribute, so that a file with many of them does not compare each with each."""

    def __init__(self, writes: Iterable[Write]) -> None:
        self._all = list(writes)
        spend(2 * len(self._all))
        self._by_attribute: dict[str, list[Write]] = defaultdict(list)
        for write in self._all:
            for attribute in {target.rpartition(".")[2] for target in write.targets}:
                self._by_attribute[attribute].append(write)

    def writing(self, targets: list[str]) -> Iterator[Write]:
        attributes = dict.fromkeys(target.rpartition(".")[2] for target in targets)
        named = (write for attribute in (*attributes, ANY_NAME) for write in self._by_attribute.get(attribute, ()))
        for write in self._all if ANY_NAME in attributes else named:
            spend(2 * len(write.targets) * len(targets))
            if any(same_attribute(own, target) for own in write.targets for target in targets):
                yield write


@remembered
def writes_in(model: Model, module: Scope) -> list[Write]:
    scopes = (each for each in module.scopes if each.stores or not model.gated or each.mentions(*_WRITING_WORDS))
    found = (write for scope in scopes for write in _writes_in(model, scope))
    return sorted(found, key=lambda write: start_of(write.node))


def writes_of(model: Model, scope: Scope) -> list[Write]:
    """Those of one scope, without the scopes nested in it."""
    return _by_scope(model, scope.module).get(scope, [])


@remembered
def _by_scope(model: Model, module: Scope) -> dict[Scope, list[Write]]:
    found: dict[Scope, list[Write]] = {}
    for write in writes_in(model, module):
        found.setdefault(write.scope, []).append(write)
    return found


@remembered
def _indexed(model: Model, module: Scope) -> WriteIndex:
    return WriteIndex(writes_in(model, module))


@remembered
def _returning(model: Model, module: Scope) -> WriteIndex:
    """The writes whose function returns the attribute's old value."""
    writes = writes_in(model, module)
    return WriteIndex(each for each in writes if any(each.is_read_by(one, each.scope) for one in each.scope.returns))


@remembered
def _assigning(model: Model, module: Scope, attribute: str) -> list[Scope]:
    """The nearest other modules that assign an attribute of this name."""
    if not attribute.isidentifier():
        return []
    pattern = rf"""\.{attribute}\s*=[^=]|setattr\(.*["']{attribute}["']"""
    return [each for each in model.project.modules_mentioning(attribute, module, pattern) if each is not module]


def _writes_in(model: Model, scope: Scope) -> Iterator[Write]:
    frame = model.frame(scope)
    given = dict(scope.assignments) if scope.stores else {}
    stores = [
        Write(model, scope, target, targets, given.get(target))
        for target in scope.stores
        if (targets := stored_to(model, target, given.get(target), frame))
    ]
    yield from stores
    yield from _refills(model, scope) if stores else ()
    for call in scope.calls if not model.gated or scope.mentions(*_WRITING_WORDS) else ():
        targets, value = set_by(model, call, frame)
        if targets:
            yield Write(model, scope, call, targets, value)


def _refills(model: Model, scope: Scope) -> Iterator[Write]:
    """A guarded container that gets its old contents back, from a copy of itself."""
    frame = model.frame(scope)
    fills: list[tuple[ast.expr, ast.expr, ast.expr]] = [
        (call, call.func.value, call.args[0])
        for call in scope.calls
        if isinstance(call.func, ast.Attribute) and call.func.attr in knowledge.ADDS_ITEMS.words and call.args
    ]
    fills += [
        (target, target.value, value)
        for target, value in scope.assignments
        if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice)
    ]
    for node, container, contents in fills:
        copies = (each for each in model.values(contents, frame) if isinstance(each, Call))
        sources = (model.each(filter(None, [receiver_of(each.node), *each.node.args]), each.frame) for each in copies)
        copied = {dotted for values in sources for each in values for dotted in read_by(model, each)}
        if targets := [each for each in model.library_names(container, frame) if each in copied]:
            clears = (call for call in scope.calls if last_word(call.func) in knowledge.EMPTIES.words)
            emptied = (call for call in clears if path_of(receiver_of(call) or call) == path_of(container))
            yield from (Write(model, scope, each, targets, container) for each in (*emptied, node))


def fills_gap(write: Write) -> bool:
    """Whether it is a polyfill."""
    if any(_presence(write, test) is (not outcome) for test, outcome in write.scope.conditions(write.node)):
        return True
    handler = write.scope.enclosing(write.node, ast.ExceptHandler)
    return handler is not None and caught_by(write.model, handler.type, write.frame) <= {
        "AttributeError",
        "ImportError",
    }


def _presence(write: Write, test: ast.expr) -> bool | None:
    """True if the test holds where the written attribute exists, False if where it is missing."""
    model, frame = write.model, write.frame
    match test:
        case ast.UnaryOp(ast.Not(), inner) | ast.Compare(inner, [ast.Is()], [ast.Constant(None)]):
            return None if (present := _presence(write, inner)) is None else not present
        case ast.Compare(inner, [ast.IsNot()], [ast.Constant(None)]):
            return _presence(write, inner)
        case ast.BoolOp(_, parts):
            return next((each for part in parts if (each := _presence(write, part)) is not None), None)
        case ast.Call(args=[owner, name, *_]) if last_word(test.func) in ("hasattr", "getattr"):
            asked = attributes_of(model, owner, model.strings(name, frame), write.value, frame)
            return True if set(asked) & set(write.targets) else None
        case ast.Compare(name, [ast.In() | ast.NotIn() as operator], [_]):
            asked = model.strings(name, frame)
            if any(target in asked or target.rpartition(".")[2] in set(asked) - {ANY_NAME} for target in write.targets):
                return isinstance(operator, ast.In)
    return None
