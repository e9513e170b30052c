from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.epoch_setting import Setting, comes_too_late, settings_of
from loadaudit.rules.loading.epochs import Pass, is_handed_to_library, passes, trains
from loadaudit.rules.loading.samplers import needs_epoch
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call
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

    Every epoch has the same order, and each rank sees the same share of the data. A `set_epoch` does not count if it is
    called on another object, by another user of the same factory, or after the loader has started on the epoch.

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
        repeated = (each for each in passes(model, call.node, scope) if each.epoch_loop)
        runs = [each for each in repeated if needs_epoch(model, each.made) and trains(model, each) is not False]
        settings = list(settings_of(model, call)) if runs else []
        hit = next(filter(None, (_fault(model, call, run, settings) for run in runs)), None)
        if hit and not is_handed_to_library(model, call.node, scope):
            yield hit


def _fault(model: Model, sampler: Call, run: Pass, settings: list[Setting]) -> Hit | None:
    assert run.epoch_loop
    loop, home = run.epoch_loop
    related = [place(home, loop, "the epochs run here")]
    serving = [each for each in settings if each.serves(model, run)]
    if not all(comes_too_late(model, each, run) for each in serving):
        return None
    if serving:
        message = "this sampler gets `set_epoch` after its order is drawn, so the first two epochs have the same order"
        related.append(place(serving[0].frame.scope, serving[0].receiver, "this comes after the loader has started"))
    elif settings:
        message = "one user of this sampler never calls `set_epoch`, so every epoch there has the same order"
    else:
        message = "this sampler never gets `set_epoch`, so every epoch has the same order"
    return Hit(sampler.frame.scope, sampler.node, message, related)
