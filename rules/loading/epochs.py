"""Follow a sampler or a loader to the loops that run it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.loading.loaders import as_loader, loader_of
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import calls_under, iterated, iterated_by
from loadaudit.rules.model.surroundings import surroundings
from loadaudit.rules.model.values import Call, Frame, Function, Instance, Value
from loadaudit.rules.syntax.scope import Scope, last_word, operands, walk


class Pass(NamedTuple):
    """One place where a loader is iterated."""

    node: ast.expr
    frame: Frame
    made: Call
    """The sampler or loader that was followed, with the arguments that it has on the way here."""

    @property
    def epoch_loop(self) -> tuple[ast.AST, Scope] | None:
        """The loop that starts this pass again and again."""
        parent = self.frame.scope.parents.get(self.node)
        if isinstance(parent, ast.Call) and last_word(parent.func) in knowledge.ADVANCES.words:
            return None
        steps = [(self.node, self.frame.scope), *((call.written, call.frame.scope) for call in self.frame.chain)]
        return next(((loops[0], scope) for node, scope in steps if (loops := scope.loops_around(node))), None)

    def runs_result_of(self, call: Call) -> bool:
        """For a call at the line that was followed: whether the same callers of its factory led to both."""
        pairs = zip(call.frame.chain, self.made.frame.chain, strict=False)
        return all(theirs.written is ours.written for theirs, ours in pairs)

    @property
    def is_rebuilt_each_epoch(self) -> bool:
        if self.epoch_loop is None:
            return False
        loop, scope = self.epoch_loop
        steps = (self.made, *self.made.frame.chain)
        return any(step.frame.scope is scope and loop in scope.loops_around(step.written) for step in steps)


def within(model: Model, value: Value, made: ast.Call, depth: int = 5) -> Call | None:
    """The call at `made`, if the value is its result or draws its order from that."""
    call = value.call if isinstance(value, Instance) else value
    if not isinstance(call, Call) or not depth:
        return None
    if call.node is made:
        return call
    inner: list[Value] = []
    if loader := loader_of(model, value):
        inner = [*loader.values("sampler"), *loader.values("batch_sampler")]
    elif call.name in knowledge.BATCH_SAMPLERS:
        inner = model.given(call, "sampler", 0)
    elif call.name in knowledge.ITERATOR_TOOLS:
        inner = model.each(iterated_by(call), call.frame)
    return next(filter(None, (within(model, each, made, depth - 1) for each in inner)), None)


def passes(model: Model, made: ast.Call, scope: Scope) -> Iterator[Pass]:
    for frame in surroundings(model, scope):
        for node in iterated(model, frame):
            found = (within(model, value, made) for value in model.values(node, frame))
            yield from (Pass(node, frame, call) for call in found if call)


def trains(model: Model, each: Pass) -> bool | None:
    """True where the pass's loop computes gradients, False where it is set to evaluate, else None."""
    scope, quiet = each.frame.scope, knowledge.WITHOUT_GRADIENTS
    loop = scope.enclosing(each.node, ast.For)
    if any(
        call.name in knowledge.LEARNS for call in calls_under(model, walk(loop) if loop else scope.calls, each.frame)
    ):
        return True
    return False if model.calls_in(each.frame, quiet) or model.is_decorated(scope, quiet) else None


def is_handed_to_library(model: Model, made: ast.Call, scope: Scope) -> bool:
    """Whether code that is not in sight, such as a framework, gets the sampler or its loader."""
    for frame in surroundings(model, scope):
        calls = (call for node in frame.scope.calls for call in model.calls(node, frame))
        for call in (each for each in calls if not _is_in_sight(model, each)):
            given = model.each(
                [each.value if isinstance(each, ast.Starred) else each for each in operands(call.node)], frame
            )
            if any(within(model, each, made) for each in given + model.items_of(filter(is_container, given), ANY_KEY)):
                return True
    return False


def _is_in_sight(model: Model, call: Call) -> bool:
    if isinstance(call.callee, Function) or as_loader(model, call):
        return True
    if isinstance(call.callee, Scope):
        return all(base in knowledge.PLAIN_BASES for base in model.library_bases(call.callee))
    return call.name in knowledge.LEAVES_LOADER_ALONE
