"""Calls and their bound arguments: by position and keyword, through `*`, `**` and `functools.partial`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.base import Base, Values
from loadaudit.rules.model.values import (
    UNKNOWN,
    Call,
    Expression,
    Extras,
    Frame,
    Function,
    Handover,
    Instance,
    Parameter,
    Value,
    constant_of,
    made_by,
)
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope

MAX_CALL_DEPTH = 16
UNSEEN = ast.Constant(...)
"""Stands for an argument that may be given where the model cannot see."""


class Arguments(Base):
    def calls(self, node: ast.Call, frame: Frame) -> list[Call]:
        """One call for each thing that the callee may be."""
        spend(1)
        key = ("calls", node, frame)
        found: list[Call] | None = self.memo.get(key)
        if found is None:
            callees = self.values(node.func, frame)
            found = [call for callee in callees for call in self.calls_of(callee, node, frame)]
            if found:
                self.memo[key] = found
        return found

    def calls_of(
        self, callee: Value, node: ast.Call, frame: Frame, handover: Handover | None = None, partial: Call | None = None
    ) -> list[Call]:
        if isinstance(callee, Call) and callee.name in knowledge.PARTIALS and callee.node.args and not partial:
            wrapped = self.values(callee.node.args[0], callee.frame)
            return [call for each in wrapped for call in self.calls_of(each, node, frame, handover, callee)]
        methods = self.member(callee, "__call__") if isinstance(callee, Instance) else ()
        served = [Call(each, node, frame, partial, handover) for each in methods if isinstance(each, Function)]
        return served or [Call(callee, node, frame, partial, handover)]

    def argument(self, call: Call, keyword: str | None, position: int | None = None) -> list[Expression]:
        """What the call may give for a parameter. Empty where it surely gives nothing."""
        spend(2 + len(call.node.keywords))
        if position is not None:
            given = self.positional(call)
            if position < len(given) and not any(each.node is UNSEEN for each in given[: position + 1]):
                return [given[position]]
        named = list(self._named(call, keyword)) if keyword else []
        if seen := [each for each in named if each.node is not UNSEEN]:
            return seen
        return named[:1] or ([each for each in given if each.node is UNSEEN][:1] if position is not None else [])

    def given(self, call: Call, keyword: str | None, position: int | None = None) -> list[Value]:
        return self.evaluated(self.argument(call, keyword, position))

    def positional(self, call: Call) -> list[Expression]:
        found = self.positional(call.partial)[1:] if call.partial else []
        for node in call.node.args:
            found += (
                self._spread(node.value, call.frame)
                if isinstance(node, ast.Starred)
                else [Expression(node, call.frame)]
            )
        return found

    def _spread(self, node: ast.expr, frame: Frame) -> list[Expression]:
        match self.values(node, frame):
            case [Expression(ast.Tuple(elts=items) | ast.List(elts=items), home)]:
                return [Expression(UNSEEN if isinstance(each, ast.Starred) else each, home) for each in items]
            case [Extras(home)]:
                return self.extra_positional(home)
        return [Expression(UNSEEN, frame)]

    def extra_positional(self, frame: Frame) -> list[Expression]:
        given = self.positional(frame.call) if frame.call else []
        return given[len(frame.scope.parameters) - _is_bound(frame) :] or [e for e in given if e.node is UNSEEN][:1]

    def _named(self, call: Call, keyword: str) -> Iterator[Expression]:
        written = [Expression(each.value, call.frame) for each in call.node.keywords if each.arg == keyword]
        yield from written
        for each in () if written else call.node.keywords:
            for mapping in self.values(each.value, call.frame) if each.arg is None else ():
                yield from self.entry(mapping, keyword, call.frame)
        if call.partial and not written:
            yield from self._named(call.partial, keyword)

    def entry(self, mapping: Value, key: str, seen_from: Frame) -> list[Expression]:
        """What a mapping may hold under a key. Empty where it surely lacks the key."""
        found = self.bounded(("entry", mapping, key), self._entry, mapping, key, seen_from)
        return [each if isinstance(each, Expression) else Expression(UNSEEN, seen_from) for each in found]

    def _entry(self, mapping: Value, key: str, seen_from: Frame) -> list[Expression]:
        parts: list[Value] = []
        found: list[Expression] = []
        match mapping:
            case Expression(ast.Dict(keys=keys, values=values), frame):
                for written, value in reversed(list(zip(keys, values, strict=True))):
                    if written is None:
                        parts += self.values(value, frame)
                    elif key in (names := list(map(constant_of, self.values(written, frame)))):
                        found = [Expression(value, frame)]
                        break
                    elif ... in names:
                        found = [Expression(UNSEEN, frame)]
            case Expression(ast.BinOp(left, ast.BitOr(), right), frame):
                parts = self.each([left, right], frame)
            case Call() if made_by(mapping) in knowledge.MAPPING_MAKERS:
                found = list(self._named(mapping, key))
                parts = [] if found else self.each(mapping.node.args, mapping.frame)
            case Extras(Frame(scope=function, call=Call() as call)):
                is_own = any(each.value is None for each in function.bindings.get(key, ()))
                found = [] if is_own else list(self._named(call, key))
            case _ if constant_of(mapping) is not None:
                return [Expression(UNSEEN, seen_from)]
        return found + [each for part in parts for each in self.entry(part, key, seen_from)]

    def passed(self, frame: Frame, name: str) -> list[Expression]:
        """What the frame's call gives for a parameter, else its default."""
        function = frame.scope
        position = function.parameters.index(name) - _is_bound(frame) if name in function.parameters else None
        given = self.argument(frame.call, name, position) if frame.call else []
        return given or self.default(function, name, frame)

    def parameter(self, frame: Frame, name: str) -> Values:
        function = frame.scope
        if name == function.receiver and frame.receiver is not None:
            return (frame.receiver,)
        if frame.call is None:
            return (Parameter(function, name),)
        taken: ast.arguments = function.node.args  # type: ignore[union-attr]
        if any(extra and extra.arg == name for extra in (taken.vararg, taken.kwarg)):
            return (Extras(frame),)
        return tuple(self.evaluated(self.passed(frame, name))) or (UNKNOWN,)

    def default(self, function: Scope, name: str, seen_from: Frame) -> list[Expression]:
        taken: ast.arguments = function.node.args  # type: ignore[union-attr]
        defaults: dict[str, ast.expr | None] = dict(zip(function.parameters[::-1], taken.defaults[::-1], strict=False))
        defaults |= {each.arg: value for each, value in zip(taken.kwonlyargs, taken.kw_defaults, strict=True)}
        node = defaults.get(name)
        return [Expression(node, self.frame_of(function.parent or function, seen_from))] if node else []

    def handed_from(self, given: Expression) -> Expression:
        """Follow an argument that only passes a parameter on, up to the caller that wrote it."""
        while isinstance(given.node, ast.Name) and given.frame.call:
            bindings = given.frame.scope.bindings.get(given.node.id, ())
            is_parameter = len(bindings) == 1 and bindings[0].value is None
            passed = self.passed(given.frame, given.node.id) if is_parameter else []
            if len(passed) != 1 or passed[0].node is UNSEEN:
                break
            given = passed[0]
        return given

    def enter(self, function: Function, call: Call) -> Frame | None:
        """None for a call that goes round in a circle, or too deep."""
        receiver = function.receiver
        if receiver is None and function.scope.receiver:
            receiver = next((each for each in self.given(call, None, 0) if isinstance(each, Instance)), None)
        chain = [call, *call.frame.chain]
        spend(3 + len(chain))
        is_circle = any(each.frame.scope is function.scope and each.frame.receiver == receiver for each in chain)
        if is_circle or len(chain) > MAX_CALL_DEPTH:
            return None
        return self.frame(function.scope, receiver, call, function.outer)


def _is_bound(frame: Frame) -> bool:
    """Whether the call leaves `self` out, as all do but `Base.method(self)`."""
    callee = frame.call and frame.call.callee
    return bool(frame.scope.receiver) and not (isinstance(callee, Function) and callee.receiver is None)
