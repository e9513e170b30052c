"""What a `DistributedSampler` is told."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.epochs import within
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.surroundings import surroundings
from loadaudit.rules.model.values import Call, Expression, Frame, Instance, Parameter, constant_of, source_of
from loadaudit.rules.syntax.scope import Scope, constant, last_word


def option(model: Model, sampler: Call, name: str) -> list[Expression]:
    return model.argument(sampler, name, knowledge.DISTRIBUTED_SAMPLER_PARAMETERS.index(name))


def is_stock(model: Model, sampler: Call) -> bool:
    """torch's own class, or a subclass that takes the same arguments and keeps its order."""
    cls = sampler.callee
    return not isinstance(cls, Scope) or not any(model.method(cls, name) for name in ("__init__", "__iter__"))


def may_shuffle(model: Model, sampler: Call) -> bool:
    """Whether it shuffles, or a setting can make it."""
    given = option(model, sampler, "shuffle")
    if not is_stock(model, sampler) or any(each.node is UNSEEN for each in given):
        return False
    return not given or any(constant_of(each) for each in origins(model, model.evaluated(given)))


def needs_epoch(model: Model, sampler: Call) -> bool:
    """Whether it shuffles in an order that only `set_epoch` can change."""
    is_rebuilt = any(each.frame.scope.loops_around(each.written) for each in (sampler, *sampler.frame.chain))
    return may_shuffle(model, sampler) and not (is_rebuilt and option(model, sampler, "seed"))


def is_given_epoch(model: Model, made: ast.Call, scope: Scope) -> bool:
    """Whether a `set_epoch` may reach the sampler: one on the sampler itself, or on one that cannot be told."""
    fields: set[str] = set()
    for frame in surroundings(model, scope):
        if any(_may_be(model, each, made, frame) for each in _given_epoch(frame.scope)):
            return True
        stores = ((target, value) for target, value in frame.scope.assignments if isinstance(target, ast.Attribute))
        fields.update(
            to.attr for to, value in stores if any(within(model, each, made) for each in model.values(value, frame))
        )
    # A hook of the project's own framework, which is handed the trainer.
    modules = model.project.modules_mentioning(knowledge.SET_EPOCH, scope) if fields else ()
    hooks = (each for module in modules for each in module.scopes if each.mentions(knowledge.SET_EPOCH))
    return any(
        each.attr in fields and not hook.is_receiver(each.value) for hook in hooks for each in hook.find(ast.Attribute)
    )


def _given_epoch(scope: Scope) -> Iterator[ast.expr]:
    """What the scope calls `set_epoch` on, asks for that method, or assigns an `epoch` to."""
    yield from (each.value for each in scope.stores if last_word(each) == "epoch" and not scope.is_receiver(each.value))
    yield from (each.args[0] for each in scope.calls if each.args[1:] and constant(each.args[1]) == knowledge.SET_EPOCH)
    if scope.mentions(knowledge.SET_EPOCH):
        yield from (each.value for each in scope.find(ast.Attribute) if each.attr == knowledge.SET_EPOCH)


def _may_be(model: Model, node: ast.expr, made: ast.Call, frame: Frame) -> bool:
    for value in model.values(node, frame):
        source = source_of(value)
        # A function's open parameter is judged in the frames where it is bound.
        is_untold = not isinstance(value, (Call, Instance, Expression)) and (
            frame.scope.is_method or not isinstance(source, Parameter)
        )
        if is_untold or within(model, value, made) or within(model, source, made):
            return True
    return False
