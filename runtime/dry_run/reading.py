"""Read samples apart from the run, into the ledger."""

from __future__ import annotations

import itertools
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..events.base import Reader
from ..events.samples import Source
from ..families.fetching import record_fetch
from ..inspection.description import beneath_subsets, length_of, sample_at
from ..inspection.reach import CONTAINERS, is_array, reachable
from ..plan import LEDGER
from ..samples.digests import short_digest
from ..samples.keys import keys_in
from ..samples.recorder import Recorder
from ..samples.walk import rows_of_samples
from ..session import Session
from ..state.generators import fixed_seed, generators_in, global_generators, seed, seeding_at_each_call, state_digest

STORED = "stored"
"""The column that holds a digest of what the dataset stores."""
_FIXED_INDICES, _STORED_ITEMS = 6, 64

Item = tuple[list[Any], Any]
"""The keys of one read, and what the dataset gave for them."""


class OwnFailure(Exception):
    """Recording failed, and has been reported as our fault."""


def record_items(
    session: Session, recorder: Recorder, loader: Any, items: Iterator[Item], seconds: float, most: int
) -> None:
    """Each sample is recorded before the next is read, so a buffer that the dataset reuses does no harm here."""
    deadline, is_batched = time.monotonic() + seconds, loader.batch_sampler is not None
    while recorder.rows < most and time.monotonic() < deadline:
        files = session.opened_files = dict[str, None]()
        item = next(items, None)
        if item is None:
            session.record(recorder.write, True)
            return
        keys, sample = item
        data = [sample] if is_batched else loader.collate_fn(sample)
        session.record(record_fetch, recorder, data, keys, list(files), is_batched)
        if LEDGER in session.failed_parts:
            raise OwnFailure
    session.record(recorder.write)


def stream_items(stream: Iterable[Any]) -> Iterator[Item]:
    return (([], sample) for sample in stream)


def indexed_items(loader: Any, indices: Iterable[Any], read: Callable[[Any], Any]) -> Iterator[Item]:
    """`indices` are what the sampler yields. As in the loader, a `StopIteration` from the dataset ends them."""
    if loader.batch_sampler is None:
        return map(lambda index: (keys_in(index, is_batched=False), read(index)), indices)  # noqa: C417
    return map(lambda key: ([key], read(key)), itertools.chain.from_iterable(indices))  # noqa: C417


def with_other_draws(stream: Iterator[Any], dataset: Any) -> Iterator[Any]:
    """The stream with all generators seeded anew, so that augmentation shows. It often orders its files at first."""
    yield from itertools.islice(stream, 1)
    reseed(dataset, stream)
    yield from stream


def reseed(*holders: object) -> None:
    for generator in (*global_generators().values(), *generators_in(*holders)):
        seed(generator, random.SystemRandom().getrandbits(32))


class DrawsNothing(Exception):
    """A fixed seed would change nothing."""


def with_fixed_seed(stream: Iterator[Any], dataset: Any, yields_batches: bool) -> Iterator[Any]:
    """The stream with the same draws for each sample after its first, in which it often orders its files."""
    first = list(itertools.islice(stream, 1))
    generators = generators_in(dataset, stream)
    watched = [*global_generators().values(), *generators]
    with fixed_seed(generators):
        before = [state_digest(each) for each in watched]
        first += itertools.islice(stream, 1)
        if len(first) == 2 and before == [state_digest(each) for each in watched]:
            raise DrawsNothing
    yield from first
    while True:
        with fixed_seed(generators):
            sys.setprofile(seeding_at_each_call(generators) if yields_batches else None)
            rest = list(itertools.islice(stream, 1))
            sys.setprofile(None)
        if not rest:
            return
        yield rest[0]


class FixedSeedReader:
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._generators = generators_in(dataset)

    def read(self, index: Any, seed: int = 0) -> Any:
        with fixed_seed(self._generators, seed):
            return sample_at(self.dataset, index)


def read_fixed_indices(session: Session, dataset: Any, reader: Reader) -> None:
    """These show whether an index means the same sample in another process, and whether it decides the sample."""
    source = FixedSeedReader(beneath_subsets(dataset)[0])
    if not (size := length_of(source.dataset)):
        return
    indices = sorted({size * number // _FIXED_INDICES for number in range(_FIXED_INDICES)})
    stored = _stored_digest(source.dataset, size)
    for number, own_seed in enumerate((0, 0, 1)):
        recorder = Recorder(session, Source.FIXED_INDICES, reader, number)
        for index in indices:
            rows = rows_of_samples([source.read(index, own_seed)])
            if stored:
                rows.columns[STORED] = [stored]
            recorder.add(rows)
        recorder.write(ended=True)


def _stored_digest(dataset: Any, size: int) -> str | None:
    """Of the start of each table that has a row for every index. Augmentation cannot reach it."""
    starts = []
    for held in reachable({"dataset": dataset}):
        value = held.value
        if is_array(value) and value.ndim and len(value) == size:
            starts.append(value[:_STORED_ITEMS])
        elif issubclass(type(value), CONTAINERS) and len(value) == size:
            starts.append(list(itertools.islice(value, _STORED_ITEMS)))
    return short_digest(starts) if starts else None
