from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.epochs import is_handed_to_library, passes, trains
from loadaudit.rules.loading.samplers import is_given_epoch, needs_epoch
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA404",
    "sampler-epoch-not-set",
    confirmed_by="repeated-randomness",
    remedy="call `sampler.set_epoch(epoch)` at the start of each epoch",
)
def sampler_epoch_not_set(model: Model, module: Scope) -> Iterator[Hit]:
    """A shuffling `DistributedSampler` never gets `set_epoch`.

    Every epoch has the same order, and each rank sees the same share of the data.

    Example:
        from torch.utils.data import DataLoader, DistributedSampler

        def train(dataset, step):
            loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
            for epoch in range(10):
                for batch in loader:
                    step(batch)

    Instead:
        from torch.utils.data import DataLoader, DistributedSampler

        def train(dataset, step):
            loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
            for epoch in range(10):
                loader.sampler.set_epoch(epoch)
                for batch in loader:
                    step(batch)

    Quiet with `shuffle=False`, for evaluation, with no epoch loop in the project, and for samplers that go to a
    framework.
    """
    for call in calls_to(model, module, knowledge.DISTRIBUTED_SAMPLERS, subclasses=True):
        scope = call.frame.scope
        repeated = (
            each for each in passes(model, call.node, scope) if each.epoch_loop and needs_epoch(model, each.made)
        )
        loop = next((each.epoch_loop for each in repeated if trains(model, each) is not False), None)
        if loop and not is_given_epoch(model, call.node, scope) and not is_handed_to_library(model, call.node, scope):
            message = "this sampler never gets `set_epoch`, so every epoch has the same order"
            yield Hit(scope, call.node, message, [place(loop[1], loop[0], "the epochs run here")])
