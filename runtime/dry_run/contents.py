"""Read samples apart from the run, to learn which is which."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ..events.dry_run import DatasetFingerprint, SamplesRead
from ..events.log import EventLog
from ..events.samples import Sample
from ..inspection.description import beneath_subsets
from ..inspection.digests import digest, digest_sample
from ..inspection.generators import is_generator, pinned
from ..inspection.reach import CONTAINERS, is_array, reachable

MAX_READ = 50_000
_FINGERPRINTED = 6
_WRITE_EVERY = 0.2


class PinnedReader:
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.held = list(reachable({"dataset": dataset}))
        self._generators = [each.value for each in self.held if is_generator(each.value)]

    def read(self, index: Any, seed: int = 0) -> Sample:
        with pinned(self._generators, seed):
            return digest_sample(self.dataset[index])


def fingerprint(dataset: Any) -> DatasetFingerprint:
    reader = PinnedReader(beneath_subsets(dataset)[0])
    size = len(reader.dataset)
    stored = [
        digest_sample(each.value[:64] if is_array(each.value) else list(itertools.islice(each.value, 64))).whole
        for each in reader.held
        if (issubclass(type(each.value), CONTAINERS) or (is_array(each.value) and each.value.ndim))
        and len(each.value) == size
    ]
    indices = sorted({size * number // _FINGERPRINTED for number in range(_FINGERPRINTED)})
    first, again = ([reader.read(index) for index in indices] for _ in range(2))
    whole, strings = ([getattr(each, view) for each in first] for view in ("whole", "strings"))
    is_stable = all(whole) and whole == [each.whole for each in again]
    names_samples = all(strings) and len(set(strings)) == len(strings) and strings == [each.strings for each in again]
    # Samples that are alike under one seed and differ under another are random draws.
    is_drawn = is_stable and len(set(whole)) == 1 < len(whole) and reader.read(indices[0], seed=1).whole != whole[0]
    return DatasetFingerprint(
        whole=_joined(whole) if is_stable and len(set(whole)) > 1 else "",
        strings=_joined(strings) if names_samples else "",
        stored=_joined(stored) if all(stored) else "",
        follows_index=not is_drawn,
    )


def _joined(digests: list[str]) -> str:
    return digest(*(each.encode() for each in digests))


def record(log: EventLog, samples: Iterable[Sample], is_pinned: bool, seconds: float, most: int = MAX_READ) -> None:
    """Written as it goes, since a slow reader is killed."""
    deadline = time.monotonic() + seconds
    written = 0.0
    pending: list[Sample] = []
    for count, sample in enumerate(samples, start=1):
        pending.append(sample)
        is_over = (now := time.monotonic()) > deadline or count >= most
        if is_over or now - written > _WRITE_EVERY:
            log.write(SamplesRead(pending, is_pinned, exhausted=False))
            pending, written = [], now
        if is_over:
            return
    log.write(SamplesRead(pending, is_pinned, exhausted=True))


def read_by_index(loader: Any, batches: Iterator[list[Any]]) -> Iterator[Sample]:
    reader = PinnedReader(loader.dataset)
    return (reader.read(index) for batch in batches for index in batch)
