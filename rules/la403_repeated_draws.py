from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.augmenters import unseeded_augmenters
from loadaudit.rules.loading.copies import Original
from loadaudit.rules.loading.datasets import loaders_of
from loadaudit.rules.loading.randomness import (
    draws,
    is_seeded_again,
)
from loadaudit.rules.loading.seeds import Part, keeps_workers, repeating_seeds
from loadaudit.rules.model.gate import calls_giving, calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA403",
    "repeated-draws",
    confirmed_by="repeated-randomness",
    remedy="use the global generators, which torch seeds anew for each worker and epoch",
)
def repeated_draws(model: Model, module: Scope) -> Iterator[Hit]:
    """A generator object made in `__init__`, or a worker seed that never changes, repeats random draws.

    Each worker gets a copy of the same generator, and gets it again each epoch, so augmentation is far less random
    than it looks. The generator may belong to the dataset, a base class, a transform or a collator, or be the one
    that imgaug keeps. A worker seed never changes if it is made only of constants, settings, the rank and the
    worker's id.

    Example:
        import random
        from torch.utils.data import Dataset

        class Jittered(Dataset):
            def __init__(self):
                self.dice = random.Random()

            def __getitem__(self, index):
                return index + self.dice.random()

    Instead:
        import random
        from torch.utils.data import Dataset

        class Jittered(Dataset):
            def __getitem__(self, index):
                return index + random.random()

    Quiet for global generators, generators that are seeded again, datasets that the project loads without workers,
    seeds that take in the epoch, evaluation, persistent workers that each get their own fixed seed, and a seed of one
    library where the dataset is seen to draw only from another.
    """
    yield from _copied_generators(model, module)
    yield from _fixed_seeds(model, module)


def _copied_generators(model: Model, module: Scope) -> Iterator[Hit]:
    for node, scope in [*calls_giving(model, module, knowledge.GENERATORS), *unseeded_augmenters(model, module)]:
        generator = Original(model, node, scope)
        copies = list(generator.copies())
        copy = next((each for each in copies if draws(each) and _repeats(model, each.dataset.cls)), None)
        if copy and not is_seeded_again(generator, copies):
            reader = copy.frame.scope
            message = f"every worker gets a copy of `{copy.name}`, so all draw the same numbers, again each epoch"
            yield Hit(scope, node, message, [place(reader, reader.node, f"`{reader.qualified_name}` draws from it")])


def _repeats(model: Model, cls: Scope) -> bool:
    """The workers of a stream often share a seed on purpose, to agree on an order. It is stuck only if they restart."""
    if not model.method(cls, "__iter__") or model.method(cls, "__getitem__"):
        return True
    return any(each.may_have_workers and not each.may_have("persistent_workers") for each in loaders_of(model, cls))


def _fixed_seeds(model: Model, module: Scope) -> Iterator[Hit]:
    for call in calls_to(model, module, knowledge.GLOBAL_SEEDS):
        for parts, loader in repeating_seeds(model, call):
            if Part.WORKER not in parts:
                harm = "all workers and epochs draw the same numbers"
            elif not keeps_workers(model, loader):
                harm = "each epoch repeats the last one's draws"
            else:
                continue
            remedy = "seed from `torch.initial_seed()`, or not at all: torch does"
            yield Hit(call.frame.scope, call.node, f"this worker seed never changes, so {harm}", remedy=remedy)
