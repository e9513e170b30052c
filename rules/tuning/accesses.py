"""The lines that write or read the state that a run has seen a dataset hold."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.values import Package
from loadaudit.rules.syntax.scope import Scope, constant, last_word, walk
from loadaudit.rules.tuning.program import Line, Program, Spot

_TAKES = knowledge.EVICTIONS.words | {"get_nowait"}
_CHANGES = knowledge.ADDS_ITEM.words | knowledge.ADDS_ITEMS.words | _TAKES
_CHANGES |= {"remove", "discard", "sort", "reverse", "rotate", "fill", "seed", "manual_seed", "set_state", "setstate"}
_CHANGE_THEIR_ARGUMENT = {"shuffle", "next", "heappush", "heappop", "copyto"}
_MAX_HOPS = 6


class State(NamedTuple):
    """An attribute of an object of these `classes`, or else a variable as it is `seen_from` a line."""

    path: str
    name: str
    is_mutable: bool = False
    classes: tuple[str, ...] = ()
    seen_from: Line | None = None
    aliases: tuple[str, ...] = ()
    """Other names that a run has seen for its value: `function:variable`, or `.attribute`."""
    keys: tuple[str, ...] = ()
    """Where a dictionary is read by keys that are spelled out, no other key matters."""


class Write(NamedTuple):
    state: State
    spot: Spot
    replaces: bool
    """It assigns another value, and does not change the value in place."""
    builds_on_it: bool = False
    """The result depends on what was there, as a counter's does."""


class Accesses:
    def __init__(self, program: Program, states: Sequence[State]) -> None:
        self._program, self._model = program, program.model
        self._by_name: dict[str, list[State]] = defaultdict(list)
        self._by_alias: dict[str, list[State]] = defaultdict(list)
        for state in states:
            self._by_name[state.name].append(state)
            for alias in state.aliases:
                self._by_alias[alias].append(state)
        self.writes = [write for scope in program.scopes(self._pattern()) for write in self._writes_in(scope)]

    def _pattern(self) -> str:
        """For a line that may write one of the states from outside its object."""
        names = "|".join(map(re.escape, self._by_name)) or "(?!)"
        changes = "|".join(sorted(_CHANGES))
        return rf"\.(?<!self\.)({names})\b(\[[^\n]*\])?\s*([-+*/|&]?=(?!=)|\.({changes})\()|setattr\(.*['\"]({names})\b"

    def reads(self, state: State) -> Iterator[Spot]:
        """Without those that are only part of a write."""
        written = {each.spot.node for each in self.writes if each.state == state}
        words = {state.name, *(re.split("[:.]", alias)[-1] for alias in state.aliases)}
        for scope in self._program.scopes(rf"\.(?<!self\.){re.escape(state.name)}\b"):
            for node in scope.find(ast.Name, ast.Attribute) if scope.mentions(*words) else ():
                is_read = last_word(node) in words and isinstance(getattr(node, "ctx", None), ast.Load)
                if is_read and state in self._held_by(scope, node) and not _only_feeds(scope, node, written):
                    yield Spot(scope, node)

    def first_assignment(self, state: State) -> Line | None:
        if state.seen_from:
            user = self._program.scope_of(state.seen_from)
            homes = [user.binder(state.name)] if user else []
        else:
            homes = [each for each in self._program.scopes(re.escape(state.name)) if each.name in state.classes]
        for home in filter(None, homes):
            for binding in [*home.fields.get(state.name, ()), *home.bindings.get(state.name, ())]:
                return Line(home.source.path, binding.start[0], binding.scope.name)
        return None

    def _writes_in(self, scope: Scope) -> Iterator[Write]:
        for target in scope.stores:
            builds_on_it = _builds_on_itself(scope, target)
            if isinstance(target, ast.Attribute) and not _is_being_built(scope, target.value):
                for state in self._attribute(scope, target.value, target.attr):
                    yield Write(state, Spot(scope, target), True, builds_on_it)
            if isinstance(target, ast.Subscript) or target.attr == "value":
                key = constant(target.slice) if isinstance(target, ast.Subscript) else ...
                yield from self._changes(Spot(scope, target), target.value, [key], builds_on_it)
        for variable, _ in scope.assignments:
            for state in self._variable(scope, variable.id) if isinstance(variable, ast.Name) else ():
                yield Write(state, Spot(scope, variable), True, _builds_on_itself(scope, variable))
        for call in scope.calls:
            yield from self._writes_by(scope, call)

    def _writes_by(self, scope: Scope, call: ast.Call) -> Iterator[Write]:
        word, spot = last_word(call.func), Spot(scope, call)
        if word == "setattr" and call.args[1:] and not _is_being_built(scope, call.args[0]):
            name = constant(call.args[1])
            if isinstance(name, str):
                states = list(self._attribute(scope, call.args[0], name))
            else:  # With neither the name nor the object known, every helper for a model's layers would count.
                every = (state for own in self._by_name.values() for state in own)
                states = [each for each in every if self._program.is_one_of(scope, call.args[0], each.classes)]
            yield from (Write(state, spot, True) for state in states)
        elif word in _CHANGE_THEIR_ARGUMENT and call.args:
            yield from self._changes(spot, call.args[0], [...], builds_on_it=word in ("next", "heappop"))
        elif isinstance(call.func, ast.Attribute) and (word in _CHANGES or re.fullmatch("[a-z][a-z_]*_", word)):
            keys: list[object] = [each.arg or ... for each in call.keywords if not call.args]
            takes = word in _TAKES and not call.args and word != "clear"
            yield from self._changes(spot, call.func.value, keys or [...], builds_on_it=takes)

    def _changes(self, spot: Spot, container: ast.expr, keys: list[object], builds_on_it: bool) -> Iterator[Write]:
        if _is_being_built(spot.scope, getattr(container, "value", None)):
            return
        is_direct = not isinstance(container, ast.Subscript)
        for state in self._held_by(spot.scope, container):
            if state.is_mutable and (not is_direct or any(_matters(state, key) for key in keys)):
                yield Write(state, spot, False, builds_on_it)

    def _held_by(self, scope: Scope, node: ast.expr, hops: int = _MAX_HOPS) -> list[State]:
        """The states whose value the expression may be, or be an item of."""
        found: list[State] = []
        if not hops:
            return found
        if isinstance(node, ast.Subscript):
            return [each for each in self._held_by(scope, node.value, hops) if _matters(each, constant(node.slice))]
        if isinstance(node, ast.Attribute):
            found += self._attribute(scope, node.value, node.attr)
            found += self._by_alias.get(f".{node.attr}", ())
            fields = scope.owner.fields if scope.owner and scope.is_receiver(node.value) else {}
            bindings = fields.get(node.attr, []) if not found else []
        elif isinstance(node, ast.Name):
            binder = scope.binder(node.id) or scope.module
            found += self._variable(scope, node.id)
            found += self._by_alias.get(f"{binder.name}:{node.id}", ())
            bindings = binder.bindings.get(node.id, []) if not found else []
        else:
            return found
        for binding in bindings:
            if isinstance(binding.value, ast.expr) and not binding.adds:
                found += self._held_by(binding.scope, binding.value, hops - 1)
            elif isinstance(binding.value, str):  # It is imported.
                found += [each for each in self._by_name.get(binding.value.rpartition(".")[2], ()) if each.seen_from]
            elif binding.value is None and binding.name != binding.scope.receiver:
                found += self._passed_as(binding.scope, binding.name, hops - 1)
        return list(dict.fromkeys(found))

    def _passed_as(self, function: Scope, parameter: str, hops: int) -> Iterator[State]:
        for frame in self._program.runs_of(function):
            for given in self._model.passed(frame, parameter):
                yield from self._held_by(given.frame.scope, given.node, hops)

    def _attribute(self, scope: Scope, owner: ast.expr, name: str) -> Iterator[State]:
        for state in self._by_name.get(name, ()):
            if state.seen_from:
                if any(isinstance(each, Package) for each in self._model.values(owner, self._model.frame(scope))):
                    yield state
            elif self._program.may_be_one_of(scope, owner, state.classes):
                yield state

    def _variable(self, scope: Scope, name: str) -> Iterator[State]:
        for state in self._by_name.get(name, ()):
            if state.seen_from and state.seen_from.path == scope.source.path:
                user = self._program.scope_of(state.seen_from)
                if user and user.binder(name) is scope.binder(name):
                    yield state


def _matters(state: State, key: object) -> bool:
    return not (state.keys and isinstance(key, str)) or key in state.keys


def _is_being_built(scope: Scope, owner: object) -> bool:
    is_constructor = scope.name in CONSTRUCTORS or scope.name == "__setstate__"
    return is_constructor and isinstance(owner, ast.AST) and scope.is_receiver(owner)


def _builds_on_itself(scope: Scope, target: ast.expr) -> bool:
    """As in `self.count += 1`, or `self.count = self.count + 1`."""
    statement = scope.parents.get(target)
    if isinstance(statement, ast.AugAssign):
        return True
    if not isinstance(statement, ast.Assign):
        return False
    own = ast.unparse(target)
    sums = [each for each in walk(statement.value) if isinstance(each, (ast.BinOp, ast.UnaryOp))]
    return any(type(each) is type(target) and ast.unparse(each) == own for each in walk(*sums))


def _only_feeds(scope: Scope, node: ast.expr, written: set[ast.expr]) -> bool:
    """Whether the read serves only a write of the same state, as in `self.log.append(x)`."""
    for outer, inner in scope.ancestors(node):
        if isinstance(outer, ast.Assign):
            return not written.isdisjoint(outer.targets) and (inner is not outer.value or len(outer.targets) == 1)
        if isinstance(outer, ast.AugAssign):
            return outer.target in written
        if isinstance(outer, ast.stmt):
            return isinstance(outer, ast.Expr) and outer.value in written
    return False
