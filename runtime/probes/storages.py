"""Tensors in a worker's batch that are small views of a large storage, all of which is sent."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..events.resources import OversizedView
from ..families.fetching import Fetch, Reading
from ..inspection.bytecode import definition_of
from ..inspection.reach import is_a
from ..timing.replay import parts_of
from .probe import Probe

_WATCHED_FETCHES = 4
_TIMES, _SMALLEST = 4, 2**18


class Storages(Probe):
    def install(self) -> None:
        self._in_samples: set[int] = set()
        self._stored: set[int] = set()

    def reading_starts(self, reading: Reading, held: list[Any]) -> None:
        self._stored = set(_storages(each.value for each in held)) if self._is_watched(reading) else set()

    def _is_watched(self, reading: Reading) -> bool:
        return reading.reader.worker == 0 and reading.reader.epoch == 1 and reading.fetches <= _WATCHED_FETCHES

    def fetched(self, fetch: Fetch) -> None:
        if self._is_watched(fetch.reading):
            self._in_samples = set(_storages(parts_of(fetch.samples)))

    def collated(self, reading: Reading, batch: Any) -> None:
        """A storage that the dataset keeps is moved to shared memory once, and not with every batch."""
        for address, (size, used) in _storages(parts_of(batch)).items() if self._is_watched(reading) else ():
            if size >= max(_TIMES * used, _SMALLEST) and address not in self._stored:
                dataset = type(reading.dataset)
                fetches = dataset.__iter__ if reading.is_stream else dataset.__getitem__
                maker = definition_of(fetches if address in self._in_samples else reading.collate_fn)
                self.log.write(OversizedView(size, used, tuple(filter(None, [maker]))))
                return


def _storages(values: Any) -> dict[int, list[int]]:
    """The size of each that is not shared yet, and how much of it the tensors use."""
    found: dict[int, list[int]] = defaultdict(lambda: [0, 0])
    for tensor in (each for each in values if is_a(each, "torch", "Tensor")):
        if tensor.is_cpu and "strided" in str(tensor.layout) and not tensor.is_nested and not tensor.is_shared():
            storage = tensor.untyped_storage()
            own = found[storage.data_ptr()]
            own[:] = storage.nbytes(), own[1] + tensor.numel() * tensor.element_size()
    return found
