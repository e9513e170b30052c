"""What a `DistributedSampler` is told."""

from __future__ import annotations

from loadaudit.rules import knowledge
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, constant_of
from loadaudit.rules.syntax.scope import Scope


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
