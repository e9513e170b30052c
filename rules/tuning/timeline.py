"""When a line can run, given the lines at which a run has seen a loader's epochs begin."""

from __future__ import annotations

import ast
import enum
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.usage import family
from loadaudit.rules.syntax.scope import Scope, end_of, last_word
from loadaudit.rules.tuning.program import Line, Program, Spot

_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property", "setter", "no_grad", "inference_mode", "override"}
# Methods that trainers call by these names, with no line of the user's to show it.
_BEFORE_TRAINING = ("setup", "prepare_data", "load_state_dict", "on_load_checkpoint", "_dataloader")
_AT_AN_EPOCHS_EDGE = ("set_epoch", "_epoch_start", "_epoch_begin", "_epoch_end")
_AT_ANY_STEP = ("state_dict",)
_IMPLICIT = ("__call__", "forward")


class When(enum.IntEnum):
    """The most that is possible."""

    BEFORE = enum.auto()
    """Only before the first epoch, or never."""
    BETWEEN_EPOCHS = enum.auto()
    """That includes the time after the last."""
    WITHIN_AN_EPOCH = enum.auto()


class _Step(NamedTuple):
    """One frame on the way to the start of an epoch."""

    scope: Scope
    line: int
    afterwards: When
    """For what follows the line."""
    loop: ast.AST | None
    """The `for` that goes through the epoch, if it is here."""


class Timeline:
    def __init__(
        self, program: Program, starts: Iterable[Sequence[Line]], inside: Collection[Line], made: Iterable[Line]
    ) -> None:
        """`starts` are stacks, innermost first. `inside` are the functions that loading itself runs."""
        self._program = program
        stacks = [self._scopes_of(each) for each in starts]
        real = [each for each in stacks if each and not _only_peeks(*each[0])] or stacks
        self._steps = [step for stack in real for step in _steps_of(stack)]
        self._lambdas = {(each.path, each.line) for each in inside if each.function == "<lambda>"}
        self.inside = {program.scope_of(each) for each in inside if not each.function.startswith("<")}
        self._have_run = {step.scope for step in self._steps} | {scope for scope, _ in self._scopes_of(made)}
        self._when_called: dict[Scope, When] = {}

    def _scopes_of(self, stack: Iterable[Line]) -> list[tuple[Scope, int]]:
        found = [(self._program.scope_of(each), each.line) for each in stack]
        return [(scope, line) for scope, line in found if scope]

    def is_loading(self, spot: Spot) -> bool:
        """Whether a fetch or the sampler may run it."""
        return spot.scope in self.inside or self._is_in_lambda(spot, of_loading=True)

    def _is_in_lambda(self, spot: Spot, of_loading: bool) -> bool:
        around = spot.scope.enclosing(spot.node, ast.Lambda) if spot.scope.has_lambdas else None
        return around is not None and ((spot.scope.source.path, around.lineno) in self._lambdas) == of_loading

    def when(self, spot: Spot) -> When:
        """For code other than the loading."""
        if self._is_in_lambda(spot, of_loading=True):
            return When.BEFORE
        if self._is_in_lambda(spot, of_loading=False):
            return When.WITHIN_AN_EPOCH
        beside = [_beside(step, spot.node) for step in self._steps if step.scope is spot.scope]
        return max([*beside, self._called(spot.scope)])

    def calls_of(self, method: str, classes: Collection[str]) -> list[Spot]:
        """The places that may use this method of one of the classes."""
        found = []
        for spot in self._program.mentions(method):
            owner = spot.node.value if isinstance(spot.node, ast.Attribute) else None
            if owner is not None and self._program.may_be_one_of(spot.scope, owner, classes):
                found.append(spot)
        return found

    def _called(self, function: Scope) -> When:
        if not function.is_function:
            return When.BEFORE
        if function not in self._when_called:
            self._when_called[function] = When.BEFORE  # A recursive call adds nothing.
            self._when_called[function] = self._find_when_called(function)
        return self._when_called[function]

    def _find_when_called(self, function: Scope) -> When:
        if function.name in _IMPLICIT and function not in self.inside and function not in self._have_run:
            return When.WITHIN_AN_EPOCH
        uses = self._uses_of(function)
        found = self._by_a_library(function, bool(uses))
        for spot in uses:
            if found < When.WITHIN_AN_EPOCH and spot.scope is not function:
                found = max(found, self._when_used(function, spot))
        return found

    def _uses_of(self, function: Scope) -> list[Spot]:
        program, cls = self._program, function.parent if function.is_method else None
        if cls is None:
            return [each for each in program.mentions(function.name) if program.may_name(each, function)]
        if function.name in CONSTRUCTORS:
            return [each for each in program.mentions(cls.name) if _is_called(each) and program.may_name(each, cls)]
        if function.name in _IMPLICIT or function.name.endswith("__"):
            return []
        relatives = {each.name for heir in family(program.model, cls) for each in program.model.own_ancestors(heir)}
        is_setter = "setter" in map(last_word, function.decorators)
        return [
            each for each in self.calls_of(function.name, relatives) if (each.node in each.scope.stores) == is_setter
        ]

    def _when_used(self, function: Scope, spot: Spot) -> When:
        is_property = any(last_word(each) in ("property", "setter") for each in function.decorators)
        if is_property or _is_called(spot) or function in self.inside or function in self._have_run:
            return self.when(spot)
        return When.WITHIN_AN_EPOCH  # It is handed to something, such as a thread or a trainer.

    def _by_a_library(self, function: Scope, is_used: bool) -> When:
        name = function.name
        if function in self._have_run or name in CONSTRUCTORS or name.endswith(_BEFORE_TRAINING):
            return When.BEFORE
        if name.endswith(_AT_AN_EPOCHS_EDGE):
            return When.BETWEEN_EPOCHS
        if is_used or function in self.inside:
            return When.BEFORE
        if name in _AT_ANY_STEP or any(last_word(each) not in _PLAIN_DECORATORS for each in function.decorators):
            return When.WITHIN_AN_EPOCH
        if name.startswith("__") or not (function.is_method and function.parent):
            return When.BEFORE
        # With no loop in sight, as for a factory, any method may be what the training script calls.
        return When.WITHIN_AN_EPOCH if not self._steps or self._serves_a_library(function.parent) else When.BEFORE

    def _serves_a_library(self, cls: Scope) -> bool:
        """As a trainer's callback does."""
        bases = self._program.model.library_bases(cls)
        return any(base not in knowledge.PLAIN_BASES and not base.startswith("torch.") for base in bases)


def _is_called(spot: Spot) -> bool:
    parent = spot.scope.parents.get(spot.node)
    return isinstance(parent, ast.Call) and parent.func is spot.node


def _only_peeks(scope: Scope, line: int) -> bool:
    """As `next(iter(loader))` does."""
    for call in scope.calls:
        if call.lineno == line and last_word(call.func) == "next" and call.args:
            return isinstance(call.args[0], ast.Call) and last_word(call.args[0].func) == "iter"
    return False


def _steps_of(stack: list[tuple[Scope, int]]) -> list[_Step]:
    """Only a `for` over the loader, or over a plain wrapper of it, shows where the epoch ends."""
    steps, afterwards, may_show_end = [], When.WITHIN_AN_EPOCH, True
    for scope, line in stack:
        loop = _for_at(scope, line)
        if may_show_end and loop and not scope.yields:
            afterwards = When.BETWEEN_EPOCHS
        steps.append(_Step(scope, line, afterwards, loop if may_show_end else None))
        may_show_end &= scope.name == "__iter__" and not (loop and scope.loops_around(loop))
    return steps


def _for_at(scope: Scope, line: int) -> ast.For | None:
    loops = (each for each in scope.loops if isinstance(each, ast.For))
    return next((each for each in loops if each.lineno <= line <= end_of(each.iter)[0]), None)


def _beside(step: _Step, node: ast.expr) -> When:
    loops = step.scope.loops_around(node)
    if step.loop in loops:
        return When.WITHIN_AN_EPOCH
    comes_again = any(each.lineno <= step.line <= end_of(each)[0] for each in loops)
    return step.afterwards if comes_again or node.lineno > step.line else When.BEFORE
