from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.ranks import varies_by_rank
from loadaudit.rules.loading.samplers import may_shuffle, option
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import constant_of
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA406",
    "sampler-seeded-by-rank",
    severity="error",
    confirmed_by="lost-samples",
    remedy="give every rank the same seed: the sampler takes each rank's share by itself",
)
def sampler_seeded_by_rank(model: Model, module: Scope) -> Iterator[Hit]:
    """A shuffling `DistributedSampler` gets a different seed on each rank.

    Each rank takes its share from a different order, so the shares overlap, and a quarter or more of the data is not
    read in an epoch.

    Example:
        import torch.distributed as dist
        from torch.utils.data import DistributedSampler

        def order(dataset, seed):
            return DistributedSampler(dataset, seed=seed + dist.get_rank())

    Instead:
        from torch.utils.data import DistributedSampler

        def order(dataset, seed):
            return DistributedSampler(dataset, seed=seed)

    Quiet with `shuffle=False`, and with `num_replicas=1`, where each rank orders a dataset of its own.
    """
    for call in calls_to(model, module, knowledge.DISTRIBUTED_SAMPLERS, subclasses=True):
        is_alone = any(constant_of(each) == 1 for each in model.evaluated(option(model, call, "num_replicas")))
        if not is_alone and may_shuffle(model, call) and varies_by_rank(model, call):
            message = "each rank shuffles with its own seed, so their shares overlap and some samples are never read"
            yield Hit(call.frame.scope, call.node, message)
