"""Which `set_epoch` reaches a sampler, in which program, and whether it comes in time."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.loading.epochs import Pass, trains, within
from loadaudit.rules.loading.loaders import loader_of
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.surroundings import surroundings
from loadaudit.rules.model.values import (
    Call,
    Expression,
    Frame,
    Function,
    Instance,
    Member,
    Parameter,
    Value,
    source_of,
)
from loadaudit.rules.syntax.scope import Scope, constant, last_word, start_of


class Setting(NamedTuple):
    """One place that may give the sampler its epoch."""

    receiver: ast.expr
    frame: Frame
    made: Call | None
    """The sampler, with the calls that led to it. None where the receiver cannot be told."""

    def serves(self, model: Model, run: Pass) -> bool:
        """A factory makes a sampler for each caller, and one caller's `set_epoch` does nothing for another's."""
        if self.made is None:
            return True
        # The other caller may only evaluate, so it must be seen to train.
        return run.runs_result_of(self.made) or not trains(model, run)


def settings_of(model: Model, sampler: Call) -> Iterator[Setting]:
    scope, made = sampler.frame.scope, sampler.node
    fields: set[str] = set()
    for frame in surroundings(model, scope):
        for receiver in _given_epoch(frame.scope):
            values = model.values(receiver, frame)
            # A field that its class only ever sets to None is set from outside.
            if not values or any(_cannot_be_told(model, each, sampler, frame) for each in values):
                yield Setting(receiver, frame, None)
            yield from (Setting(receiver, frame, call) for each in values if (call := _reached(model, each, made)))
        for target, value in frame.scope.assignments:
            if isinstance(target, ast.Attribute) and any(
                within(model, each, made) for each in model.values(value, frame)
            ):
                fields.add(target.attr)
    # A hook of the project's own framework, which is handed the trainer.
    for module in model.project.modules_mentioning(knowledge.SET_EPOCH, scope) if fields else ():
        for hook in module.scopes_mentioning([knowledge.SET_EPOCH]):
            for node in hook.find(ast.Attribute):
                if node.attr in fields and not hook.is_receiver(node.value):
                    yield Setting(node, model.frame(hook), None)


def _given_epoch(scope: Scope) -> Iterator[ast.expr]:
    """What the scope calls `set_epoch` on, asks for that method, or assigns an `epoch` to."""
    yield from (each.value for each in scope.stores if last_word(each) == "epoch" and not scope.is_receiver(each.value))
    for call in scope.calls:
        if call.args[1:] and constant(call.args[1]) == knowledge.SET_EPOCH and last_word(call.func) != "hasattr":
            yield call.args[0]
    if scope.mentions(knowledge.SET_EPOCH):
        yield from (each.value for each in scope.find(ast.Attribute) if each.attr == knowledge.SET_EPOCH)


def _reached(model: Model, value: Value, made: ast.Call) -> Call | None:
    """The sampler, if a `set_epoch` on the value gets to it. torch's loader and batch sampler pass none on."""
    if isinstance(value, Member):
        is_beside_it = value.name in ("dataset", "batch_sampler") and loader_of(model, value.owner)
        return None if is_beside_it else within(model, source_of(value), made)
    if isinstance(value, Call) and value.node is not made:
        return None
    return within(model, value, made)


def _cannot_be_told(model: Model, value: Value, sampler: Call, frame: Frame) -> bool:
    """Whether the value is out of the model's sight, and so may be the sampler."""
    if isinstance(value, (Call, Instance, Expression)) or (isinstance(value, Member) and value.name == "dataset"):
        return False
    source = source_of(value)
    if isinstance(source, Call):
        return isinstance(source.callee, Function)
    if not isinstance(source, Parameter):
        return True
    # A function's open parameter is judged in the frames where it is bound. What the sampler's own object was built
    # from, such as its model or its dataset, is older than the sampler.
    owner, home = source.owner, sampler.frame.scope.owner
    is_older = isinstance(owner, Scope) and home is not None and _is_built_with(model, home, owner, frame)
    return frame.scope.is_method and not is_older


def _is_built_with(model: Model, cls: Scope, function: Scope, frame: Frame) -> bool:
    owner = frame.receiver
    is_related = isinstance(owner, Instance) and cls in model.ancestors(owner.cls)
    return is_related and function.name == "__init__" and function.parent in model.ancestors(owner.cls)  # type: ignore[union-attr]


def comes_too_late(model: Model, setting: Setting, run: Pass) -> bool:
    """Whether the pass has drawn its order by then, so that the first two epochs get the same one."""
    scope = run.frame.scope
    method = scope.parents.get(setting.receiver)
    call = scope.parents.get(method) if method else None
    if setting.made is None or not isinstance(call, ast.Call) or len(call.args) != 1:
        return False
    if start_of(call) < start_of(run.node) or not _has_drawn_its_order(model, run):
        return False
    epochs = scope.loops_around(run.node)[:1]
    return bool(epochs) and epochs[0] in scope.loops_around(call) and _starts_at_zero(model, call.args[0], run.frame)


def _has_drawn_its_order(model: Model, run: Pass) -> bool:
    scope = run.frame.scope
    starter = scope.parents.get(run.node)
    if isinstance(starter, ast.For):
        return True
    if not (isinstance(starter, ast.Call) and model.is_call_to(starter, run.frame, knowledge.STARTS_ITERATING)):
        return False
    # With no workers, nothing is drawn before the first batch is asked for.
    loaders = (loader_of(model, each) for each in model.values(run.node, run.frame))
    return any(each and each.may_have_workers for each in loaders)


def _starts_at_zero(model: Model, epoch: ast.expr, frame: Frame) -> bool:
    """Whether it is the variable of a `range` that may start at 0, which is the sampler's epoch until it is told."""
    for value in model.values(epoch, frame):
        counter = value.owner if isinstance(value, Member) else None
        if isinstance(counter, Call) and counter.name == "range":
            return len(counter.node.args) == 1 or model.constant(counter.node.args[0], counter.frame) in (0, ...)
    return False
