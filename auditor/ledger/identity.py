"""Which columns tell these samples apart. The ladder: the sampler's key, the contents, and the spans of tokens.

An identity needs two properties. To show a repeat, it must differ between samples. To show that there is none, it must
also be the same whenever the sample is, which augmentation, padding and packing all break.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.table import KEY, Array, Read, Selection, Values, joined
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.samples.digests import OF_UNREAD, digest_column

UNREAD = np.frombuffer(OF_UNREAD, np.uint64)[0]
_KEY_METHODS = {Kind.INDEX: "sampler indices", Kind.TUPLE: "sampler records", Kind.RECORD: "sampler records"}
FIELD_KINDS = (Kind.TEXT, Kind.ARRAY, Kind.NUMBER)
_COUNTED = 8
_COUNTERS = [
    np.frombuffer(digest_column(numbers), np.uint64)
    for first in (0, 1)
    for numbers in (list(range(first, first + _COUNTED)), np.arange(first, first + _COUNTED))
]

Pair = tuple[Selection, Selection]


def distinct(values: Array) -> Array:
    """Sorted. For integers, this is several times quicker than `np.unique`."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


def tally(values: Array) -> tuple[Array, Array]:
    """The distinct values, and how often each comes."""
    ordered = np.sort(values)
    is_first = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
    if is_first.all():
        return ordered, np.ones(len(ordered), np.uint8)
    starts = np.flatnonzero(is_first)
    return ordered[starts[:-1]], np.diff(starts)


@dataclass(frozen=True)
class Identity:
    method: str
    columns: tuple[str, ...]
    is_stable: bool
    """The same sample was shown to give the same value, at least often."""
    is_exact: bool
    """It always does, so the counts are exact."""
    one_in: int = 1
    span: int = 0
    """The tokens in a span, where the values are spans."""
    needs_reference: bool = False
    """Only a reference can show that rows which agree in this are one sample."""
    is_weak: bool = False
    """It rests on plain numbers, which may count a reader's own rows."""

    @property
    def is_key(self) -> bool:
        return self.columns == (KEY,)

    def of(self, read: Read) -> Values:
        """The read's values. Rows that were not looked at have none."""
        present = {name: read.columns[name] for name in self.columns if name in read.columns}
        if not present:
            return Values(Kind.ARRAY, np.zeros(0, np.uint32), np.zeros_like(read.sizes))
        if self.is_key or self.span or any(column.one_in > 1 for column in present.values()):
            return next(iter(present.values())).thinned(self.one_in)
        combined, is_read = np.zeros(read.rows, np.uint64), np.ones(read.rows, bool)
        for name, column in present.items():
            # An odd factor for each field keeps two rows apart whose fields are swapped.
            combined += column.values * np.uint64(2 * zlib.crc32(name.encode(errors="replace")) + 1)
            is_read &= column.values != UNREAD
        counts = read.sizes
        if not is_read.all():
            counts = np.diff(np.concatenate([[0], np.cumsum(is_read)])[np.cumsum(read.sizes)], prepend=0)
        return Values(Kind.ARRAY, combined[is_read], counts).thinned(self.one_in)

    def values(self, selection: Selection) -> Array:
        return joined([self.of(read).values for read in selection.reads])


def identities(given: Selection, due: Selection | None, controls: Sequence[Pair]) -> list[Identity]:
    """The best first."""
    compared = [each for each in (given, due) if each is not None and each.rows]
    if compared and all(each.has_keys for each in compared):
        one_in = _one_in(KEY, compared)
        return [Identity(_KEY_METHODS[compared[0].columns[KEY].kind], (KEY,), True, True, one_in)]
    names = [name for name in given.columns if all(name in each.columns for each in compared)]
    spans = [_of_spans(name, compared) for name in names if given.columns[name].kind is Kind.SPANS]
    spans = [each for each in spans if len(each.values(given)) * each.one_in >= 2 * given.rows]
    spans = [each for each in spans if len(each.values(given)) >= tolerances.FEWEST_SPANS]
    fields = [name for name in names if given.columns[name].kind in FIELD_KINDS]
    # The dataset's index looks like a counter where every reader gets it all, so a counter is left out, and not blamed.
    fields = [name for name in fields if not is_counter(given, name)] or fields
    contents = _Contents(fields, given, due, controls).identities(may_be_packed=bool(spans)) if fields else []
    return [*contents, *sorted(spans, key=lambda each: each.span)]


def is_counter(selection: Selection, name: str) -> bool:
    """Whether the field only numbers each reader's own rows, from 0 or from 1."""
    starts = [read.columns[name].values[:_COUNTED] for read in selection.reads if name in read.columns]
    if selection.columns[name].kind is not Kind.NUMBER:
        return False
    return all(any(np.array_equal(start, counter[: len(start)]) for counter in _COUNTERS) for start in starts)


def _one_in(name: str, selections: Sequence[Selection]) -> int:
    reads = (read for each in selections for read in each.reads if name in read.columns)
    return max(read.columns[name].one_in for read in reads)


def _of_spans(name: str, selections: Sequence[Selection]) -> Identity:
    length = selections[0].columns[name].width
    return Identity("token spans", (name,), True, False, _one_in(name, selections), length)


def recurrence(identity: Identity, pair: Pair) -> float | None:
    """The share of the smaller read's values that the other has too."""
    first, second = (distinct(identity.values(each)) for each in pair)
    if not len(first) or not len(second):
        return None
    return len(np.intersect1d(first, second, assume_unique=True)) / min(len(first), len(second))


def unless_augmented(identity: Identity, pairs: Sequence[Pair]) -> Identity:
    """Spans that whole reads of the same data mostly disagree on, as under random masking, cannot clear them."""
    whole = [pair for pair in pairs if identity.span and all(each.is_whole for each in pair)]
    shares = [share for pair in whole if (share := recurrence(identity, pair)) is not None]
    return replace(identity, is_stable=False) if shares and max(shares) < tolerances.SPANS_RECUR else identity


class _Contents:
    """Finds the fields that augmentation leaves alone."""

    def __init__(self, fields: list[str], given: Selection, due: Selection | None, controls: Sequence[Pair]) -> None:
        self._given, self._due, self._columns = given, due, given.columns
        self._one_in = _one_in(fields[0], [given, due] if due and due.rows else [given])
        # A field that mostly went unread, as a large one does while the clock runs, would hide its rows.
        rows_read = {name: len(self._of([name]).values(given)) for name in fields}
        self._fields = [name for name in fields if rows_read[name]]
        self._always_read = [name for name in self._fields if rows_read[name] == max(rows_read.values())]
        half = max((int(read.steps.max(initial=0)) for read in given.reads), default=0) // 2 + 1
        self._pairs = [*controls, *([(given, due)] if due else []), (given.steps(0, half), given.steps(half))]
        if not controls and len(given.reads) > 1:
            self._pairs.append((Selection(given.reads[:1]), Selection(given.reads[1:])))
        self._has_whole_pair = any(first.is_whole and second.is_whole for first, second in controls)

    def _of(self, fields: Sequence[str]) -> Identity:
        return Identity("contents", tuple(fields), False, False, self._one_in)

    def identities(self, may_be_packed: bool) -> list[Identity]:
        """First the one that can clear the rows, if there is one, and then those that can only show repeats."""
        if not self._fields:
            return []
        recurs = {name: self._recurs(name) for name in self._fields}
        stable = self._stable_fields(recurs)
        found = []
        if chosen := self._choose(stable):
            is_exact = min(recurs[name] for name in chosen) >= tolerances.EXACT and not self._shows_variants(chosen)
            identity = replace(self._of(chosen), is_stable=True, is_exact=is_exact, is_weak=not self._rich(chosen))
            found.append(identity if self._survives_regrouping(identity, may_be_packed) else self._of(chosen))
        rich = self._rich(self._fields)
        found.append(self._of(rich if rich and self._tells_apart(rich) else self._fields))
        payload = max(self._rich(stable), key=lambda name: self._columns[name].width, default=None)
        if payload and self._due and self._tells_apart([payload]):
            found.append(replace(self._of([payload]), needs_reference=True))
        by_columns: dict[tuple[str, ...], Identity] = {}
        for identity in found:
            by_columns.setdefault(identity.columns, identity)
        return list(by_columns.values())

    def _recurs(self, name: str) -> float:
        shares = [recurrence(self._of([name]), pair) for pair in self._pairs]
        best = max((share for share in shares if share is not None), default=0.0)
        if self._columns[name].kind is Kind.TEXT and not self._has_whole_pair and best < tolerances.RECURS:
            return tolerances.RECURS  # Text is seldom augmented, and nothing says that this is.
        return best

    def _shows_variants(self, fields: Sequence[str]) -> bool:
        """More kinds of row than the data has rows, and yet not all of the data's: an augmentation with few outcomes.

        Two reads from one seed agree on such a field, so their agreement does not make it exact.
        """
        given, due, identity = self._given, self._due, self._of(fields)
        if not (due and due.is_whole and given.is_whole):
            return False
        owed = identity.values(due)
        kinds_owed, kinds_given = len(distinct(owed)), len(distinct(identity.values(given)))
        has_more_kinds = tolerances.UNIQUE * len(owed) <= kinds_owed < tolerances.EXACT * kinds_given
        return has_more_kinds and (recurrence(identity, (given, due)) or 0) < tolerances.EXACT

    def _stable_fields(self, recurs: dict[str, float]) -> list[str]:
        naming = [recurs[name] for name in self._fields if self._tells_apart([name])]
        lowest = max(tolerances.RECURS, tolerances.RECURS_AS_WELL * max(naming, default=0))
        return [name for name in self._fields if recurs[name] >= lowest]

    def _rich(self, fields: Sequence[str]) -> list[str]:
        """A plain number beside the data may be a worker's id or a counter, which would hide a repeat."""
        return [name for name in fields if self._columns[name].kind is not Kind.NUMBER]

    def _choose(self, stable: list[str]) -> list[str]:
        unpadded = [name for name in stable if not self._is_padded(name)]
        always_read = [name for name in unpadded if name in self._always_read]
        for fields in (self._rich(always_read), self._rich(unpadded), unpadded, self._rich(stable)):
            if fields and self._tells_apart(fields):
                return fields
        # Rows that agree in everything are one sample to the model, however few kinds there are.
        return stable if stable == self._fields else []

    def _is_padded(self, name: str) -> bool:
        return any(read.columns[name].is_padded for read in self._given.reads if name in read.columns)

    def _tells_apart(self, fields: Sequence[str]) -> bool:
        identity = self._of(fields)
        for read in (*self._given.reads[:4], *(self._due.reads[:1] if self._due else ())):
            values = identity.of(read).values
            kinds = len(distinct(values))
            if not read.is_whole and kinds < len(values):
                values = values[: kinds // 2] if kinds >= tolerances.FEWEST_NAMES else values
            is_enough = len(values) >= min(tolerances.FEWEST, self._given.rows // len(self._given.reads), read.rows) > 1
            if is_enough and len(distinct(values)) >= tolerances.UNIQUE * len(values):
                return True
        return False

    def _survives_regrouping(self, identity: Identity, may_be_packed: bool) -> bool:
        """Two reads that batch alike agree even on packed or padded rows. Only a reference shows more."""
        given, due = self._given, self._due
        matches = recurrence(identity, (given, due)) if due else None
        if may_be_packed or any(map(self._is_padded, identity.columns)):
            return (matches or 0) >= tolerances.EXACT
        if matches is None or not (identity.is_exact and due and due.is_whole and given.is_whole):
            return True
        return matches >= tolerances.REGROUPED
