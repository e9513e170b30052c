"""The figures of one selection under one identity, against what is due where that is known."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Counts, ReaderCount
from loadaudit.auditor.ledger.first_pass import first_pass
from loadaudit.auditor.ledger.identity import Identity, distinct, tally
from loadaudit.auditor.ledger.table import KEY, Array, Read, Selection
from loadaudit.runtime.events.samples import Kind

_EXAMPLES = 3


class Counted:
    """A selection's values. Of a stream that has gone round, only its first pass is counted."""

    def __init__(self, selection: Selection, identity: Identity) -> None:
        self.read, self.identity = selection, identity
        passed = first_pass(selection, identity)
        self.has_gone_round = passed is not None
        self.selection = passed or selection
        self.is_whole = selection.is_whole or self.has_gone_round
        self.rows = self.selection.rows
        values = identity.values(self.selection)
        self.values = len(values)
        self.kinds, self.counts = tally(values)

    @property
    def rows_for_a_value(self) -> float:
        if self.identity.span:
            return self.rows / max(self.values, 1)
        return self.identity.one_in

    @cached_property
    def repeats(self) -> float:
        """In rows."""
        if not self.identity.span:
            return (self.values - len(self.kinds)) * self.rows_for_a_value
        return self.rare_repeats(self.frequent)

    @property
    def frequent(self) -> Array:
        limit = max(tolerances.FREQUENT, 2 * len(self.selection.reads))
        frequent: Array = self.kinds[self.counts > limit]
        return frequent

    def rare_repeats(self, left_out: Array) -> float:
        """In rows, without constants and boilerplate."""
        is_repeated = self.counts > 1
        counts, is_left_out = self.counts[is_repeated], np.isin(self.kinds[is_repeated], left_out)
        repeats = float((counts[~is_left_out] - 1).sum()) * self.rows_for_a_value
        if not (self.identity.span and repeats):
            return repeats
        # A row that repeats brings its boilerplate along, so the other spans stand for all of it.
        own_share = 1 - float(counts[is_left_out].sum()) / self.values
        return repeats / max(own_share, tolerances.INFORMATIVE)

    @cached_property
    def run_length(self) -> float:
        """How many rows that repeat stand together, on average. Chance acts on such runs, and not on single rows."""
        is_repeated = np.isin(self.identity.values(self.selection), self.kinds[self.counts > 1])
        runs = int((np.diff(is_repeated, prepend=False) & is_repeated).sum())
        return float(is_repeated.sum()) / max(runs, 1) * self.rows_for_a_value

    @cached_property
    def repeats_in_long_runs(self) -> int:
        """The rows that repeat a stretch of earlier ones, as a file that is listed twice does. Twins are scattered."""
        if self.identity.span or self.identity.one_in > 1:
            return 0
        values = self.identity.values(self.selection)
        is_again = ~np.isin(values, self.frequent)
        is_again[np.unique(values, return_index=True)[1]] = False
        edges = np.flatnonzero(np.diff(is_again, prepend=False, append=False))
        lengths = edges[1::2] - edges[::2]
        return int(lengths[lengths >= tolerances.LONG_RUN].sum())

    def chance(self, natural: float) -> float:
        """How far that many natural repeats may be off."""
        run_length = min(self.run_length, natural) if natural else 0
        return tolerances.NATURAL_SPREAD * natural + tolerances.SIGMAS * math.sqrt(natural * run_length)

    def beyond(self, other: Counted) -> float:
        """The rows that this has more often than the other, or that the other lacks."""
        is_shared = np.isin(self.kinds, other.kinds, assume_unique=True)
        theirs = other.counts[np.isin(other.kinds, self.kinds, assume_unique=True)]
        more = np.maximum(self.counts[is_shared].astype(np.int64) - theirs, 0).sum()
        return float(self.counts[~is_shared].sum() + more) * self.rows_for_a_value

    def lacking_in(self, other: Counted) -> Array:
        lacking: Array = self.kinds[~np.isin(self.kinds, other.kinds, assume_unique=True)]
        return lacking

    def names(self, values: Array) -> list[str]:
        """What to call the first few of those values in a report."""
        found: list[str] = []
        for value in values[:_EXAMPLES]:
            for read in self.selection.reads:
                own = self.identity.of(read)
                if len(places := np.flatnonzero(own.values == value)):
                    found.append(_name(read, value, int(places[0]) if len(own.values) == read.rows else None, self))
                    break
        return [name for name in found if name]

    def figures(self, natural: float = 0) -> Counts:
        identity = self.identity
        repeats = min(round(self.repeats), self.rows)
        natural = min(round(natural), repeats)
        return Counts(
            method=identity.method,
            delivered=self.rows,
            is_whole=self.is_whole,
            distinct=self.rows - repeats,
            repeated=repeats - natural,
            natural=natural,
            is_estimate=identity.one_in > 1 or (repeats > 0 and self.values < self.rows) or bool(identity.span),
            is_first_pass=self.has_gone_round,
            is_lower_bound=identity.is_weak or not (identity.is_exact or identity.span),
            is_by_keys=identity.is_key,
            readers=reader_counts(self.selection, None if identity.span else identity),
            repeated_examples=self.names(self.kinds[self.counts > 1]) if repeats > natural else [],
        )


def _name(read: Read, value: int, row: int | None, counted: Counted) -> str:
    label = read.labels.get(row, "") if row is not None else ""
    keys = read.columns.get(KEY)
    if keys and keys.kind is Kind.INDEX and (counted.identity.is_key or row is not None):
        index = value if counted.identity.is_key else keys.values[row]
        return f"index {index} ({label})" if label else f"index {index}"
    if label or row is None:
        return label
    owners = [f"rank {read.rank}"] if len(counted.selection.ranks) > 1 else []
    if read.worker is not None and len(counted.selection.reads) > len(counted.selection.ranks):
        owners.append(f"worker {read.worker}")
    return f"row {row} of {' '.join(owners)}" if owners else f"row {row}"


def reader_counts(selection: Selection, identity: Identity | None) -> list[ReaderCount]:
    """A line for each rank, where there are several, and one for each worker."""

    def count(rank: int, worker: int | None, reads: list[Read]) -> ReaderCount:
        own = Selection(tuple(reads))
        if identity is None:
            return ReaderCount(rank, worker, own.batches, own.rows, None)
        values = identity.values(own)
        repeats = (len(values) - len(distinct(values))) * identity.one_in
        return ReaderCount(rank, worker, own.batches, own.rows, max(own.rows - repeats, 0))

    found = []
    for rank in selection.ranks:
        reads = [read for read in selection.reads if read.rank == rank]
        if len(selection.ranks) > 1 or len(reads) == 1:
            found.append(count(rank, None, reads))
        if len(reads) > 1:
            found += [count(rank, read.worker, [read]) for read in reads]
    return found


def bare_counts(selection: Selection) -> Counts:
    """Where the samples cannot be told apart."""
    return Counts("counts", selection.rows, selection.is_whole, readers=reader_counts(selection, None))
