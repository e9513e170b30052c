"""Ask a sampler for whole epochs, and load nothing."""

from __future__ import annotations

import array
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ..deadlines import TRIAL_SECONDS, is_too_slow
from ..events.samples import Column, Kind, Samples, Source
from ..inspection.description import beneath_subsets, epoch_keepers, length_of, takes_one_argument
from ..inspection.reach import attributes_of
from ..inspection.samplers import listed_indices
from ..samples.keys import KeyEncoder, keys_in
from ..samples.spans import is_kept
from ..session import Session

MAX_INDICES = 2**25
"""Of a larger dataset, only a fixed share of the indices is followed."""
_SAMPLED_INDICES = 2**18
_KEYS_IN_AN_EVENT = 2**16
_ENDLESS = 4
"""A sampler with no length that gives this many times the dataset never ends."""
_MAX_UNSIZED_KEYS = 2**22


def ask_sampler(session: Session, loader: Any, indices: Iterator[Any], seconds: float) -> None:
    """The next epoch shows whether what this one leaves out is left out for good. It is asked where that is quick."""
    asker, began = _Asker(session, loader), time.monotonic()
    listed = listed_indices(loader)
    if listed is None and beneath_subsets(loader.dataset)[1]:
        listed = range(len(loader.dataset))
    if listed is not None:
        asker.record(Source.SUBSET, 0, _in_chunks(keys_in(listed, is_batched=True)), seconds)
    is_batched = loader.batch_sampler is not None
    has_ended = asker.record(Source.SAMPLER, 0, (keys_in(index, is_batched) for index in indices), seconds)
    if has_ended and time.monotonic() - began < TRIAL_SECONDS:
        _advance_epoch(loader)
        asker.record(Source.SAMPLER, 1, (keys_in(index, is_batched) for index in loader._index_sampler), seconds)


def _in_chunks(keys: list[Any]) -> Iterator[list[Any]]:
    return (keys[start : start + _KEYS_IN_AN_EVENT] for start in range(0, len(keys), _KEYS_IN_AN_EVENT))


def _advance_epoch(loader: Any) -> None:
    for keeper in epoch_keepers(loader):
        if keeper is not loader.dataset and takes_one_argument(set_epoch := getattr(keeper, "set_epoch", None)):
            epoch = attributes_of(keeper).get("epoch")
            set_epoch(epoch + 1 if isinstance(epoch, int) else 1)  # type: ignore[misc]


class _Asker:
    def __init__(self, session: Session, loader: Any) -> None:
        self._session, self._encoder = session, KeyEncoder(loader.dataset)
        self._length = length_of(loader._index_sampler)
        size = length_of(beneath_subsets(loader.dataset)[0])
        self._one_in = 1 << (size // _SAMPLED_INDICES).bit_length() - 1 if size and size > MAX_INDICES else 1
        self._most = float("inf")
        if self._length is None:
            self._most = _ENDLESS * max(size, 64) if size else _MAX_UNSIZED_KEYS

    def record(self, source: Source, number: int, batches: Iterable[list[Any]], seconds: float) -> bool:
        """Returns whether they came to their end."""
        began, drawn, total = time.monotonic(), 0, 0
        pending: list[Any] = []
        sizes: list[int] = []
        for batch in batches:
            pending += batch
            sizes.append(len(batch))
            drawn, total = drawn + 1, total + len(batch)
            is_over = total > self._most or (drawn % 64 == 0 and is_too_slow(began, drawn, self._length, seconds))
            if is_over or len(pending) >= _KEYS_IN_AN_EVENT:
                self._write(Samples(source, number, sizes), pending)
                pending, sizes = [], []
            if is_over:
                return False
        self._write(Samples(source, number, sizes, ended=True), pending)
        return True

    def _write(self, event: Samples, keys: list[Any]) -> None:
        if keys:
            kind, values = self._encoder.encode(keys)
            column = Column("key", kind, values.tobytes(), item_bytes=values.itemsize)
            if self._one_in > 1 and kind is Kind.INDEX:
                column = self._thinned(column, values, event.sizes)
            event.columns.append(column)
        self._session.log.write(event)

    def _thinned(self, column: Column, values: array.array[int], sizes: list[int]) -> Column:
        kept, counts, remaining = array.array(values.typecode), [], iter(values)
        for size in sizes:
            before = len(kept)
            kept.extend([value for value in itertools.islice(remaining, size) if is_kept(value, self._one_in)])
            counts.append(len(kept) - before)
        return column._replace(values=kept.tobytes(), counts=counts, one_in=self._one_in)
