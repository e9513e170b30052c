"""Ask a sampler for the rest of its epoch, and load nothing."""

from __future__ import annotations

import itertools
import operator
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..events.dry_run import SamplerAsked
from ..inspection.description import beneath_subsets, length_of

MAX_WATCHED = 2**25
"""Of a larger dataset, only a fixed sample of the indices is followed."""
_SAMPLED = 2**18
_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")
# A sampler with no length that gives this many times the dataset never ends.
_ENDLESS = 4
_TRIAL_SECONDS = 1.0


def watched_indices(size: int) -> Sequence[int]:
    return range(size) if size <= MAX_WATCHED else random.Random(0).sample(range(size), _SAMPLED)


def index_batches(loader: Any, first: Any, rest: Iterator[Any]) -> Iterator[list[Any]]:
    for each in itertools.chain([first], rest):
        yield each if isinstance(each, list) else list(each) if loader.batch_sampler is not None else [each]


def ask_sampler(loader: Any, batches: Iterator[list[Any]], seconds: float) -> SamplerAsked:
    dataset, tables = beneath_subsets(loader.dataset)
    size = len(dataset)
    watched = watched_indices(size)
    places = None if isinstance(watched, range) else {index: place for place, index in enumerate(watched)}
    seen = bytearray(len(watched))
    asked = SamplerAsked(0, 0, 0, complete=True, endless=False, size=size, seen="", watched_samples=0)
    length = length_of(loader._index_sampler)
    most = _ENDLESS * max(size, 64) if length is None else float("inf")
    began = time.monotonic()

    def is_too_slow() -> bool:
        spent = time.monotonic() - began
        is_hopeless = spent > _TRIAL_SECONDS and spent * (length or 0) / asked.batches > 3 * seconds
        return spent > seconds or is_hopeless

    for batch in batches:
        asked.batches += 1
        asked.samples += len(batch)
        asked.widest_batch = max(asked.widest_batch, len(batch))
        indices = batch
        for table in tables:
            indices = [table[index] for index in indices]
        if places is not None:
            indices = [places[index] for index in map(operator.index, indices) if index in places]
        asked.watched_samples += len(indices)
        for index in indices:
            seen[index] = 1
        if asked.samples > most or (asked.batches % 256 == 0 and is_too_slow()):
            asked.complete, asked.endless = False, asked.samples > most
            break
    asked.seen = f"{int(seen[::-1].translate(_AS_DIGITS) or b'0', 2):x}"
    return asked
