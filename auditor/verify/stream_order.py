"""Whether the order of a stream's samples is left to chance, so that another order is no other data."""

from __future__ import annotations

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.identity import FIELD_KINDS, distinct
from loadaudit.auditor.ledger.table import Array, Read
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.runtime.events.samples import Shuffled, Source

_KEPT_NEIGHBOURS = 0.5
"""A shuffle of the files alone keeps nearly every row behind its neighbour, and a model may rely on that."""


def is_left_to_chance(record: RankRecord) -> bool:
    """Whether the samples themselves are shuffled or drawn at random."""
    if record.sampler.shuffle_buffer > 1 or record.sampler.with_replacement:
        return True
    first, second = (record.read_apart(Source.ONE_READER, number) for number in (0, 1))
    pairs = [(first, second)] if first and second else []
    pairs += [(record.epochs[0].selection, later.selection) for later in record.epochs[1:2]]
    for ours, theirs in pairs:
        if ours.reads and theirs.reads and _parts_neighbours(ours.reads[0], theirs.reads[0]):
            return True
    # A seeded shuffle gives every read one order, and shows only by how much it shuffles.
    inner = record.inner.reader.iterator if record.inner else None
    shuffled = sum((each.size or 0) * each.count for each in record.of(Shuffled) if each.reader.iterator == inner)
    return 2 * shuffled >= record.epoch.selection.rows > tolerances.FEWEST_NAMES and record.epoch.selection.is_whole


def _parts_neighbours(first: Read, second: Read) -> bool:
    """Judged by any field that names the rows in both reads."""
    for name, column in first.columns.items():
        if column.kind in FIELD_KINDS and name in second.columns:
            kept = _share_of_neighbours_kept(column.values, second.columns[name].values)
            if kept is not None:
                return kept < _KEPT_NEIGHBOURS
    return False


def _share_of_neighbours_kept(first: Array, second: Array) -> float | None:
    if min(len(first), len(second)) < 2 or len(distinct(first)) < tolerances.FEWEST_NAMES:
        return None
    comes_again = np.isin(first[:-1], second[:-1]) & np.isin(first[1:], second)
    if comes_again.sum() < tolerances.FEWEST_NAMES:
        return None
    is_kept = np.isin(_with_successors(first), _with_successors(second))
    return float(is_kept[comes_again].mean())


def _with_successors(values: Array) -> Array:
    pairs: Array = values[:-1].astype(np.uint64) * np.uint64(3) + values[1:].astype(np.uint64)
    return pairs
