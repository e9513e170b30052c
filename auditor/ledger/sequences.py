"""Two runs from which chance has been taken out, and which should therefore agree row for row."""

from __future__ import annotations

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.identity import FIELD_KINDS, distinct, tally
from loadaudit.auditor.ledger.table import KEY, Array, Read, Selection

_METHOD = "row by row"
_MOST_CLASSES, _ROWS_IN_A_CLASS = 64, 4
_SMALLEST_SHIFT = 0.01


def same_sequence(given: Selection, due: Selection, left_to_chance: frozenset[str] = frozenset()) -> Answer:
    """Whether the batches agree in their order, keys and every field but those named, as far as both were read."""
    if not (given.rows and due.rows):
        return Unknown("no sample was recorded")
    ours, theirs = _in_common(given, due)
    counts = Counts(_METHOD, ours.rows, given.is_whole and due.is_whole, expected=due.rows)
    ends_early = any(one.is_whole and one.batches < other.batches for one, other in ((given, due), (due, given)))
    if ends_early or not np.array_equal(ours.sizes, theirs.sizes):
        return Different(counts, Pattern.OTHER_SAMPLES)
    differing = differing_columns(given, due) - left_to_chance
    if differing:
        return Different(counts, Pattern.MOVED if KEY in differing else Pattern.OTHER_SAMPLES)
    compared = _names(ours) - left_to_chance
    if not compared or (left_to_chance and not any(_names_rows(ours.columns[name].values) for name in compared)):
        return Unknown("its samples differ from run to run, even with every known generator seeded", counts)
    return Same(counts)


def differing_columns(first: Selection, second: Selection) -> frozenset[str]:
    if not (first.rows and second.rows):
        return frozenset()
    ours, theirs = _in_common(first, second)
    shared = _names(ours) & _names(theirs)
    equal = {name for name in shared if np.array_equal(ours.columns[name].values, theirs.columns[name].values)}
    return frozenset(_names(ours) | _names(theirs)) - equal


def mixture_differs(given: Selection, due: Selection) -> bool:
    """Whether a field with few values, such as a label or a source, has them in other shares than chance explains."""
    ours, theirs = _in_common(given, due)
    for name in _names(ours) & _names(theirs):
        first, second = ours.columns[name].values, theirs.columns[name].values
        classes = distinct(np.concatenate([first, second]))
        if len(classes) > min(_MOST_CLASSES, len(first) / _ROWS_IN_A_CLASS):
            continue
        shares, other_shares = (np.array([np.mean(values == each) for each in classes]) for values in (first, second))
        mean = (shares + other_shares) / 2
        by_chance = tolerances.SIGMAS * np.sqrt(mean * (1 - mean) * (1 / len(first) + 1 / len(second)))
        if (np.abs(shares - other_shares) > by_chance + _SMALLEST_SHIFT).any():
            return True
    return False


def share_in_common(given: Selection, due: Selection) -> float:
    """Of as many rows from the start of each, in any order, by the field that names them best."""
    ours, theirs = _in_common(given, due)
    shares = [0.0]
    for name in _names(ours) & _names(theirs):
        first, second = ours.columns[name].values, theirs.columns[name].values
        if len(distinct(first)) > _MOST_CLASSES:
            (values, counts), (other_values, other_counts) = tally(first), tally(second)
            _, here, there = np.intersect1d(values, other_values, assume_unique=True, return_indices=True)
            shares.append(float(np.minimum(counts[here], other_counts[there]).sum()) / len(first))
    return max(shares)


def _in_common(first: Selection, second: Selection) -> tuple[Read, Read]:
    """As many batches of each, in the order of the loop."""
    batches = np.arange(min(first.batches, second.batches))
    return first.as_delivered().reads[0].take(batches), second.as_delivered().reads[0].take(batches)


def _names(read: Read) -> set[str]:
    """A file is opened only where no cache has it, so its name is no part of the row."""
    fields = {name for name, column in read.columns.items() if column.kind in FIELD_KINDS}
    return (fields | ({KEY} & read.columns.keys())) - {"file"}


def _names_rows(values: Array) -> bool:
    return len(distinct(values)) >= min(tolerances.FEWEST, len(values))
