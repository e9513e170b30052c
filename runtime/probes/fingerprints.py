"""For `tune`: take chance out of a run, so that each row's digest can be compared with another run's.

Shuffles and augmentations then come out alike under any settings, and what still differs is the settings' doing.
"""

from __future__ import annotations

import contextlib
import functools
import random
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..events.state import LoaderConfigured
from ..families.family import call_before
from ..inspection.reach import is_generator
from ..overrides import settings_of
from ..session import worker_info
from ..state.footprint import Footprint, Slot
from ..state.generators import get_state, global_generators, seed, set_state, state_digest
from .probe import Probe

_SEEDS_IN_AN_EPOCH = 2**20
_SEEDS = 2**32


class Fingerprints(Probe):
    def install(self) -> None:
        self._seeds: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        """The latest of each iterator, for its indices, and of each stream's fetcher."""
        self._slots: weakref.WeakKeyDictionary[Any, list[Slot]] = weakref.WeakKeyDictionary()
        self._loader_generators: dict[str, Any] = {}
        imports = self.session.imports
        if not self.session.is_child:  # A script that sets no seed may split its data at random.
            random.seed(0)
            imports.hook("numpy.random", lambda module: module.seed(0))
            imports.hook("torch", lambda torch: torch.default_generator.manual_seed(0))
        imports.hook("torch.utils.data.dataloader", self._hook)

    def _hook(self, module: Any) -> None:
        call_before(module.DataLoader, "__setattr__", self._attribute_set, self.session)
        self._wrap(module._BaseDataLoaderIter, "_next_index", self._for_sampler)
        self._wrap(module._utils.fetch._MapDatasetFetcher, "fetch", self._for_indices)
        self._wrap(module._utils.fetch._IterableDatasetFetcher, "fetch", self._for_stream)

    def _attribute_set(self, loader: Any, name: str, value: Any) -> None:
        if name.endswith("__initialized") and value and not self.session.is_throwaway and worker_info() is None:
            self.log.write(LoaderConfigured(self.context.creations.of(loader), id(loader.dataset), settings_of(loader)))

    def _wrap(self, cls: type, name: str, seeding: Callable[[Any], tuple[list[Any], int]]) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def seeded(owner: Any, *arguments: Any) -> Any:
            generators: list[Any] = []
            number = 0
            if not self.session.is_throwaway:
                with self.tracer.switched(on=False), self.session.own_work(type(self).__name__):
                    generators, number = seeding(owner)
            with _same_draws(generators, number):
                return original(owner, *arguments)

        setattr(cls, name, seeded)

    def iteration_starts(self, loader: Any) -> None:
        """Workers, and how long they live, decide how much has been drawn before an epoch."""
        reader = self.session.reader
        self._loader_generators[reader.data_loader] = loader.generator
        for generator in self._sampling_generators():
            seed(generator, reader.epoch)

    def _sampling_generators(self) -> list[Any]:
        own = self._loader_generators.get(self.session.reader.data_loader)
        return [*global_generators().values(), *([own] if is_generator(own) else [])]

    def _next_seed(self, owner: Any) -> int:
        first = self.session.reader.epoch * _SEEDS_IN_AN_EPOCH
        self._seeds[owner] = max(self._seeds.get(owner, 0) + 1, first)
        return self._seeds[owner] % _SEEDS

    def _for_sampler(self, iterator: Any) -> tuple[list[Any], int]:
        return self._sampling_generators(), self._next_seed(iterator)

    def _for_indices(self, fetcher: Any) -> tuple[list[Any], int]:
        if fetcher not in self._slots:
            slots = Footprint({"dataset": fetcher.dataset}).slots.values()
            self._slots[fetcher] = [slot for slot in slots if is_generator(slot.read())]
        own = [slot.read() for slot in self._slots[fetcher]]
        return [*global_generators().values(), *filter(is_generator, own)], 0

    def _for_stream(self, fetcher: Any) -> tuple[list[Any], int]:
        """Several readers may rely on drawing alike, or on drawing apart, so theirs are left as they are."""
        if self.session.reader.workers > 1:
            return [], 0
        return list(global_generators().values()), self._next_seed(fetcher)


@contextlib.contextmanager
def _same_draws(generators: list[Any], number: int) -> Iterator[None]:
    """Afterwards each goes on from where it was, and has moved only if it was drawn from. Other probes watch that."""
    generators = list({id(each): each for each in generators}.values())
    states = [get_state(each) for each in generators]
    for generator in generators:
        seed(generator, number)
    seeded = [state_digest(each) for each in generators]
    try:
        yield
    finally:
        for generator, state, digest in zip(generators, states, seeded, strict=True):
            was_drawn_from = state_digest(generator) != digest
            set_state(generator, state)
            if was_drawn_from:
                seed(generator, int(state_digest(generator), 16) % _SEEDS)
