"""What the parts of the model share: frames, memory, and the bounds on one question."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.model.values import ANY_NAME, UNKNOWN, Call, Expression, Frame, Instance, Value, constant_of
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, last_word

MAX_MEANINGS = 32
MAX_DEPTH = 80
MAX_STEPS = 1500
_STEPS_PER_ANSWER = 6

Values = tuple[Value, ...]
M = TypeVar("M", bound="Base")
P = ParamSpec("P")
T = TypeVar("T")


def remembered(question: Callable[Concatenate[M, P], T]) -> Callable[Concatenate[M, P], T]:
    """Answer once for each file that is linted. The arguments must be positional and hashable."""

    @wraps(question)
    def ask(model: M, /, *arguments: P.args, **unused: P.kwargs) -> T:
        spend(1)
        key = (question, *arguments)
        if key not in model.memo:
            model.memo[key] = question(model, *arguments, **unused)
        answer: T = model.memo[key]
        return answer

    return ask


class Base(ABC):
    def __init__(self, project: Project, options: Options, gated: bool = True) -> None:
        self.project, self.options, self.gated = project, options, gated
        self.memo: dict[Hashable, Any] = {}
        self._frames: dict[Hashable, Frame] = {}
        self._depth = self._steps = 0

    @abstractmethod
    def values(self, node: ast.expr, frame: Frame) -> Values:
        """Everything that the expression may stand for."""

    @abstractmethod
    def member(self, owner: Value, name: str) -> Values:
        """Everything that the attribute may be."""

    def forget(self) -> None:
        """What it remembers refers back to it, and the cycle collector is off during a run."""
        for each in self.memo.values():
            if getattr(each, "model", None) is self:
                vars(each).clear()
        self.memo.clear()
        self._frames.clear()

    def bounded(self, key: Hashable, work: Callable[P, Iterable[Value]], *given: P.args, **unused: P.kwargs) -> Values:
        known: Values | None = self.memo.get(key)
        if known is None:
            return self.work_out(key, work, given)
        spend(1 + len(known))
        return known

    def work_out(self, key: Hashable, work: Callable[..., Iterable[Value]], given: tuple[object, ...]) -> Values:
        """Past a bound the answer is UNKNOWN. A question that leads back to itself adds nothing."""
        spend(_STEPS_PER_ANSWER)
        self._steps = self._steps + 1 if self._depth else 0
        if self._depth > MAX_DEPTH or self._steps > MAX_STEPS:
            return (UNKNOWN,)
        self.memo[key] = ()
        self._depth += 1
        try:
            found = tuple(work(*given))
        finally:
            self._depth -= 1
        if len(found) > 1:
            spend(len(found))
            found = tuple(dict.fromkeys(found))
            if len(found) > MAX_MEANINGS:
                found = (*found[:MAX_MEANINGS], UNKNOWN)
        self.memo[key] = found
        return found

    def frame(
        self, scope: Scope, receiver: Value | None = None, call: Call | None = None, outer: Frame | None = None
    ) -> Frame:
        spend(1)
        key = (scope, receiver, call, outer)
        if (found := self._frames.get(key)) is None:
            if receiver is None and scope.receiver and scope.parent:
                on_class = "classmethod" in map(last_word, scope.decorators)
                found = self.frame(scope, scope.parent if on_class else Instance(scope.parent), call, outer)
            else:
                found = Frame(scope, call, receiver, outer)
            self._frames[key] = found
        return found

    def frame_of(self, scope: Scope, seen_from: Frame) -> Frame:
        """The frame of a scope around that of `seen_from`."""
        frame: Frame | None = seen_from
        while frame and frame.scope is not scope:
            frame = frame.outer
        return frame or self.frame(scope)

    def each(self, nodes: Iterable[ast.expr], frame: Frame) -> list[Value]:
        return [value for node in nodes for value in self.values(node, frame)]

    def evaluated(self, expressions: Iterable[Expression]) -> list[Value]:
        return [value for each in expressions for value in self.values(each.node, each.frame)]

    def constant(self, node: ast.expr, frame: Frame) -> object:
        """The one constant that the expression stands for, else Ellipsis."""
        found = self.values(node, frame)
        return constant_of(found[0]) if len(found) == 1 else ...

    def strings(self, node: ast.expr, frame: Frame) -> list[str]:
        """The texts that the expression may be, with ANY_NAME for one that is computed."""
        texts = map(constant_of, self.values(node, frame))
        return [text if isinstance(text, str) else ANY_NAME for text in texts] or [ANY_NAME]

    def library_names(self, node: ast.expr, frame: Frame) -> list[str]:
        return [value for value in self.values(node, frame) if isinstance(value, str)]
