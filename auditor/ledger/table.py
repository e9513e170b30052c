"""The ledger's table. A `Read` is one reader's rows in their order, and a `Selection` is the reads to compare."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadaudit.runtime.events.samples import Column, Kind, Samples
from loadaudit.runtime.samples.spans import is_kept

Array = NDArray[Any]
KEY = "key"
_CHUNK = 2**24


def joined(arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays) if arrays else np.zeros(0, np.uint32)


def _gather(counts: Array, batches: Array) -> Array:
    """The positions of the values of those batches."""
    starts, chosen = (np.cumsum(counts) - counts)[batches], counts[batches]
    positions: Array = np.repeat(starts - (np.cumsum(chosen) - chosen), chosen) + np.arange(chosen.sum())
    return positions


@dataclass(frozen=True, eq=False)
class Values:
    """One column of a read."""

    kind: Kind
    values: Array
    counts: Array
    """How many of the values belong to each batch."""
    width: int = 0
    is_padded: bool = False
    one_in: int = 1

    def take(self, batches: Array) -> Values:
        return replace(self, values=self.values[_gather(self.counts, batches)], counts=self.counts[batches])

    def thinned(self, one_in: int) -> Values:
        if one_in <= self.one_in:
            return self
        kept = is_kept(self.values.astype(np.uint64), one_in)
        kept_before = np.concatenate([[0], np.cumsum(kept)])
        counts = np.diff(kept_before[np.cumsum(self.counts)], prepend=0)
        return replace(self, values=self.values[kept], counts=counts, one_in=one_in)


@dataclass(frozen=True, eq=False)
class Read:
    rank: int
    worker: int | None
    sizes: Array
    """The rows in each batch."""
    steps: Array
    """Each batch's place among all the batches of its rank's epoch."""
    columns: dict[str, Values]
    is_whole: bool
    labels: dict[int, str] = field(default_factory=dict)

    @cached_property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def take(self, batches: Array, steps: Array | None = None) -> Read:
        steps = self.steps[batches] if steps is None else steps
        is_start = np.array_equal(batches, np.arange(len(batches)))
        if is_start and len(batches) == len(self.sizes):
            return replace(self, steps=steps)
        columns = {name: column.take(batches) for name, column in self.columns.items()}
        labels = self.labels if is_start else {}
        return replace(self, sizes=self.sizes[batches], steps=steps, columns=columns, labels=labels)

    def first_rows(self, rows: float) -> Read:
        """As many whole batches as come closest."""
        return self.take(np.flatnonzero(np.cumsum(self.sizes) - self.sizes / 2 < rows))

    @classmethod
    def of(cls, events: Sequence[Samples]) -> Read:
        """From the events of one reader, in their order."""
        reader, is_whole = events[0].reader, events[-1].ended
        if (cut := next((place for place, each in enumerate(events) if each.is_cut_off), None)) is not None:
            events, is_whole = events[:cut], False
        parts = [_from_event(event) for event in events]
        read = chained(parts, reader.rank, reader.worker)
        labels = {row: label for event in events for row, label in event.labels}
        return replace(read, steps=np.arange(len(read.sizes)), is_whole=is_whole, labels=labels)


def _from_event(event: Samples) -> Read:
    sizes = np.array(event.sizes, np.int64)
    columns = {column.name: _values(column, sizes) for column in event.columns}
    return Read(event.reader.rank, event.reader.worker, sizes, np.arange(len(sizes)), columns, event.ended)


def _values(column: Column, sizes: Array) -> Values:
    values = np.frombuffer(column.values, f"u{column.item_bytes}")
    counts = sizes if column.counts is None else np.array(column.counts, np.int64)
    return Values(column.kind, values, counts, column.width, column.is_padded, column.one_in)


def chained(reads: Sequence[Read], rank: int, worker: int | None) -> Read:
    """One after the other. A field that some of them lack is absent from their rows, and so is filled with zeros."""
    columns = {}
    for name in dict.fromkeys(name for read in reads for name in read.columns):
        present = [read.columns[name] for read in reads if name in read.columns]
        first, one_in = present[0], max(each.one_in for each in present)
        parts = []
        for read in reads:
            if name in read.columns:
                parts.append(read.columns[name].thinned(one_in))
            elif first.kind is Kind.SPANS or one_in > 1:
                parts.append(Values(first.kind, first.values[:0], np.zeros_like(read.sizes)))
            else:
                parts.append(Values(first.kind, np.zeros(read.rows, first.values.dtype), read.sizes))
        if name == KEY and any(read.rows and name not in read.columns for read in reads):
            continue  # Zero is an index too.
        values, counts = joined([each.values for each in parts]), joined([each.counts for each in parts])
        is_padded = any(each.is_padded for each in present)
        columns[name] = Values(first.kind, values, counts, first.width, is_padded, one_in)
    sizes = joined([read.sizes for read in reads]).astype(np.int64, copy=False)
    steps = joined([read.steps for read in reads]).astype(np.int64, copy=False)
    return Read(rank, worker, sizes, steps, columns, all(read.is_whole for read in reads))


@dataclass(frozen=True, eq=False)
class Selection:
    reads: tuple[Read, ...]

    @classmethod
    def of(cls, events: Iterable[Samples]) -> Selection:
        """With a read for each rank and worker that the events come from."""
        by_reader: dict[tuple[int, int], list[Samples]] = defaultdict(list)
        for event in events:
            by_reader[event.reader.rank, event.reader.worker or 0].append(event)
        return cls(tuple(Read.of(by_reader[reader]) for reader in sorted(by_reader)))

    @classmethod
    def together(cls, selections: Iterable[Selection]) -> Selection:
        return cls(tuple(read for selection in selections for read in selection.reads))

    @classmethod
    def of_indices(cls, size: int, one_in: int = 1) -> Selection:
        sizes = np.array([size])
        chunks = (np.arange(start, min(start + _CHUNK, size), dtype=np.uint32) for start in range(0, size, _CHUNK))
        values = joined([chunk if one_in == 1 else chunk[is_kept(chunk.astype(np.uint64), one_in)] for chunk in chunks])
        indices = Values(Kind.INDEX, values, np.array([len(values)]), one_in=one_in)
        return cls((Read(0, None, sizes, np.arange(1), {KEY: indices}, is_whole=True),))

    @cached_property
    def rows(self) -> int:
        return sum(read.rows for read in self.reads)

    @property
    def batches(self) -> int:
        return sum(len(read.sizes) for read in self.reads)

    @property
    def widest_batch(self) -> int:
        return max((int(read.sizes.max(initial=1)) for read in self.reads), default=1)

    @property
    def is_whole(self) -> bool:
        return bool(self.reads) and all(read.is_whole for read in self.reads)

    @property
    def ranks(self) -> list[int]:
        return sorted({read.rank for read in self.reads})

    @cached_property
    def columns(self) -> dict[str, Values]:
        """One of the reads' columns for each name, to show its kind and width."""
        return {name: column for read in reversed(self.reads) for name, column in read.columns.items()}

    @property
    def has_keys(self) -> bool:
        return KEY in self.columns and all(KEY in read.columns for read in self.reads if read.rows)

    @property
    def one_in(self) -> int:
        """The share of the keys that was followed."""
        return max((read.columns[KEY].one_in for read in self.reads if KEY in read.columns), default=1)

    def changed(self, change: Callable[[Read], Read]) -> Selection:
        return Selection(tuple(map(change, self.reads)))

    def steps(self, start: int, stop: float = np.inf) -> Selection:
        """The batches at those places of the epoch."""
        return self.changed(lambda read: read.take(np.flatnonzero((read.steps >= start) & (read.steps < stop))))

    def as_whole(self, is_whole: bool = True) -> Selection:
        return self.changed(lambda read: replace(read, is_whole=is_whole))

    def with_columns(self, is_wanted: Callable[[str], bool]) -> Selection:
        def narrowed(read: Read) -> Read:
            return replace(read, columns={name: each for name, each in read.columns.items() if is_wanted(name)})

        return self.changed(narrowed)

    def keys_alone(self) -> Selection:
        return self.with_columns(lambda name: name == KEY)

    def without_keys(self) -> Selection:
        return self.with_columns(lambda name: name != KEY)

    def renumbered(self) -> Selection:
        return self.changed(lambda read: replace(read, steps=np.arange(len(read.sizes))))

    def as_one_reader(self) -> Selection:
        return Selection((chained(self.reads, self.reads[0].rank, None),))

    def interleaved(self) -> Selection:
        """One read of all ranks, step by step."""
        if not self.reads:
            return self
        read = self.as_one_reader().reads[0]
        return Selection((read.take(np.argsort(read.steps, kind="stable")),)).renumbered()

    def as_delivered(self) -> Selection:
        """One read for each rank, with its workers' batches in the order of the loop."""
        reads = []
        for rank in self.ranks:
            own = [read for read in self.reads if read.rank == rank]
            read = own[0] if len(own) == 1 else chained(own, rank, None)
            reads.append(read.take(np.argsort(read.steps, kind="stable")))
        return Selection(tuple(reads))
