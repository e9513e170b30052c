"""The model: evaluates an expression to the things that it may stand for, on demand and within bounds."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from loadaudit.rules import knowledge
from loadaudit.rules.knowledge import Names
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.base import Values, remembered
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.names import Lookup
from loadaudit.rules.model.values import (
    ITEM,
    UNKNOWN,
    Call,
    Expression,
    Frame,
    Function,
    Instance,
    Member,
    Package,
    Value,
    constant_of,
    made_by,
)
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, constant, last_word

_MAX_HEIRS = 8
_FOLLOWED = {ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.IfExp, ast.BoolOp, ast.NamedExpr, ast.Await}


class Model(Lookup):
    """One is made for each file that is linted, so a file's findings never depend on the files linted before it."""

    def values(self, node: ast.expr, frame: Frame) -> Values:
        spend(1)
        if type(node) not in _FOLLOWED:
            return (
                (UNKNOWN,) if constant(node) is ... and isinstance(node, ast.Constant) else (Expression(node, frame),)
            )
        known: Values | None = self.memo.get(key := (node, frame))
        return self.work_out(key, self._values, key) if known is None else known

    def member(self, owner: Value, name: str) -> Values:
        if isinstance(owner, str):
            return (name if owner == "builtins" else f"{owner}.{name}",)
        return self.bounded(("member", owner, name), self._member, owner, name)

    def is_call_to(self, node: ast.Call, frame: Frame, names: Names) -> bool:
        return any(call.name in names for call in self.calls(node, frame))

    def calls_in(self, frame: Frame, names: Names, nodes: Iterable[ast.AST] | None = None) -> list[Call]:
        """The frame's calls, or those among `nodes`, to one of these library names."""
        written = frame.scope.calls if nodes is None else [node for node in nodes if isinstance(node, ast.Call)]
        return [call for node in written for call in self.calls(node, frame) if call.name in names]

    def callees(self, node: ast.Call, frame: Frame) -> list[Frame]:
        """The frames of the project's functions and constructors that the call runs."""
        return [inside for call in self.calls(node, frame) for inside in self.frames_of(call)]

    def frames_of(self, call: Call) -> list[Frame]:
        if isinstance(call.callee, Scope):
            return self.construction(Instance(call.callee, call))[:1]
        inside = self.enter(call.callee, call) if isinstance(call.callee, Function) else None
        return [inside] if inside else []

    def _values(self, node: ast.expr, frame: Frame) -> Iterable[Value]:
        if type(node) is ast.Name:
            return self.name(node, frame)
        if type(node) is ast.Attribute:
            return self._members(self.values(node.value, frame), [node.attr])
        match node:
            case ast.Call():
                return [value for call in self.calls(node, frame) for value in self.result(call)]
            case ast.Subscript():
                return self._subscript(node, frame)
            case ast.IfExp():
                outcome = self.constant(node.test, frame)
                return self.each(
                    [node.body, node.orelse] if outcome is ... else [node.body if outcome else node.orelse], frame
                )
            case ast.BoolOp():
                is_or = isinstance(node.op, ast.Or)
                early = self.each(node.values[:-1], frame)
                kept = [each for each in early if constant_of(each) is ... or bool(constant_of(each)) is is_or]
                is_decided = len(early) == 1 and kept and constant_of(kept[0]) is not ...
                return kept if is_decided else kept + list(self.values(node.values[-1], frame))
        return self.values(node.value, frame)  # type: ignore[attr-defined]

    def _members(self, owners: Iterable[Value], names: list[str]) -> list[Value]:
        # An attribute of None would fail, so that path gives no value.
        found: list[Value] = []
        for owner in owners:
            for name in () if constant_of(owner) is None else names:
                found += self.member(owner, name)
        return found

    def _member(self, owner: Value, name: str) -> Iterable[Value]:
        found: list[Value] = []
        match owner:
            case Package():
                found = self.package_member(owner, name)
            case Instance(cls) if name == "__class__":
                found = [cls]
            case Scope() | Instance():
                found = self.class_member(owner, name) or self._subclass_member(owner, name)
            case Call(callee="super", frame=Frame(receiver=Instance() | Scope() as receiver, scope=method)):
                found = self.class_member(receiver, name, method.owner)
            case Call() if made_by(owner) in knowledge.NAMESPACES:
                found = self.given(owner, name)
            case Call() if made_by(owner) in knowledge.LOADERS and name in knowledge.LOADER_PARAMETERS:
                given = self.argument(owner, name, knowledge.LOADER_PARAMETERS.index(name))
                found = self.evaluated(each for each in given if each.node is not UNSEEN)
        return found or [Member(owner, name)]

    def _subclass_member(self, owner: Scope | Instance, name: str) -> list[Value]:
        """A mixin or a base class may use what only its subclasses define. Those in its own file are asked."""
        if not isinstance(owner, Instance) or owner.call:
            return []
        heirs = self._heirs_in(owner.cls.module).get(owner.cls, [])
        return [value for each in heirs[:_MAX_HEIRS] for value in self.class_member(Instance(each), name)]

    @remembered
    def _heirs_in(self, module: Scope) -> dict[Scope, list[Scope]]:
        """For each of the project's classes, those in this file that derive from it."""
        found: dict[Scope, list[Scope]] = {}
        for cls in (each for each in module.scopes if each.is_class and getattr(each.node, "bases", None)):
            for base in self.own_ancestors(cls)[1:]:
                found.setdefault(base, []).append(cls)
        return found

    def result(self, call: Call) -> Iterable[Value]:
        match call.callee:
            case Scope() as cls:
                return [Instance(cls, call)]
            case Function(scope) as function if not scope.yields or self._is_context(scope):
                given = scope.returns if not scope.yields else [each.value for each in scope.yields if each.value]
                inside = self.enter(function, call) if given else None
                return self.each(given, inside) if inside else [] if given and self._is_recursive(call) else [call]
            case Expression(ast.Lambda(body=body), frame):
                return self.values(body, frame)
        passed_on = self._passed_on(call, call.name, call.node.args)
        return [call] if passed_on is None else passed_on

    def _is_context(self, function: Scope) -> bool:
        return bool(function.decorators) and self.is_decorated(function, knowledge.CONTEXT_DECORATORS)

    @staticmethod
    def _is_recursive(call: Call) -> bool:
        return isinstance(call.callee, Function) and call.callee.scope is call.frame.scope

    def _passed_on(self, call: Call, name: str, given: list[ast.expr]) -> Iterable[Value] | None:
        """The result of a library call that only looks something up."""
        frame = call.frame
        if isinstance(call.callee, Member):
            owner = call.callee.owner
            if name in knowledge.GIVE_BACK_RECEIVER and (name != ".copy" or is_container(owner)):
                return [owner]
            if name in knowledge.TAKES_ITEM and is_container(owner):
                key = self.constant(given[0], frame) if given else ...
                return [*self.items(owner, ANY_KEY if key is ... else key), *self.each(given[1:], frame)]
        if not given:
            return None
        if name in knowledge.GIVE_BACK_ARGUMENT or name == "typing.cast":
            return self.values(given[-1 if name == "typing.cast" else 0], frame)
        if name in knowledge.MODULE_LOOKUPS:
            return self._modules_named(given[0], frame)
        if name == "getattr" and given[1:]:
            return self._members(self.values(given[0], frame), self.strings(given[1], frame))
        if name == "vars":
            return self._members(self.values(given[0], frame), ["__dict__"])
        if name == "type" and last_word(given[0]) == frame.scope.receiver and isinstance(frame.receiver, Instance):
            return [frame.receiver.cls]
        if name == "__import__":
            whole = given[1:] or call.node.keywords
            return [dotted if whole else dotted.partition(".")[0] for dotted in self.strings(given[0], frame)]
        return None

    def _subscript(self, subscript: ast.Subscript, frame: Frame) -> list[Value]:
        found: list[Value] = []
        index = subscript.slice
        for container in self.values(subscript.value, frame):
            if container == "sys.modules":
                found += self._modules_named(index, frame)
            elif isinstance(container, str) and container.endswith(".__dict__"):
                found += self._members([container.removesuffix(".__dict__")], self.strings(index, frame))
            elif isinstance(index, ast.Slice) and is_container(container):
                found.append(container)
            elif isinstance(index, ast.Constant):
                found += self.items(container, index.value) if constant_of(container) is not None else ()
            elif constant_of(container) is not None:
                key = self.constant(index, frame) if is_container(container) else ...
                found += self.items(container, key if isinstance(key, str) else ANY_KEY)
        # A lookup picks one entry. Where some are unknown, nothing shows that it is a library's.
        is_open = any(isinstance(each, Member) and each.name == ITEM for each in found)
        return [each for each in found if not isinstance(each, str)] if is_open else found

    def _modules_named(self, name: ast.expr, frame: Frame) -> list[Value]:
        dotted = [text for text in self.strings(name, frame) if text.replace(".", "").isidentifier()]
        return [value for text in dotted for value in self.imported(text, frame.scope)] or [UNKNOWN]
