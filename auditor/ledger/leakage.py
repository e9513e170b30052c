"""Which rows of one split are in another too: by index, by origin, by contents, or by spans of tokens.

Equal rows may be the data's own twins. Training is the control for that: by nature, a row of the other split has a twin
in it about as often as one of its own rows has.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Row, Same, Unknown
from loadaudit.auditor.ledger.identity import FIELD_KINDS, UNREAD, distinct, tally
from loadaudit.auditor.ledger.table import KEY, Array, Read, Selection, joined
from loadaudit.auditor.ledger.terms import Splits
from loadaudit.auditor.system.paths import shown_data
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.survey.origins import FILE, ORIGINS

PATH = "file"
_EXAMPLES = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HIDDEN = "augmentation hides which samples they are"


class _Rung(NamedTuple):
    method: str
    given: Sequence[str]
    due: Sequence[str]
    """The columns on each side."""
    bits: float = math.inf
    is_certain: bool = False
    """Equal rows are one sample, and no twins."""
    can_clear: bool = True


class _Rows:
    """One value for each sample. An index that several readers have read counts once."""

    def __init__(self, selection: Selection, columns: Sequence[str]) -> None:
        self._reads = [read for read in selection.reads if read.rows and all(name in read.columns for name in columns)]
        parts = [_combined(read, columns) for read in self._reads]
        values = joined([own for own, _ in parts]).astype(np.uint64)
        is_kept = joined([is_read for _, is_read in parts]).astype(bool)
        self.has_gaps = int(is_kept.sum()) < selection.rows and list(columns) != [KEY]
        if self._reads and all(_has_row_keys(read) for read in self._reads):
            keys = joined([read.columns[KEY].values for read in self._reads]).astype(np.uint64)
            is_first = np.zeros(len(values), bool)
            is_first[np.unique(values + keys * _ODD, return_index=True)[1]] = True
            is_kept &= is_first
        self.values, self._places = values[is_kept], np.flatnonzero(is_kept)

    def row(self, number: int) -> Row:
        place = int(self._places[number])
        for read in self._reads:
            if place < read.rows:
                return _row(read, place)
            place -= read.rows
        raise IndexError(number)


def _has_row_keys(read: Read) -> bool:
    return KEY in read.columns and len(read.columns[KEY].values) == read.rows


def _combined(read: Read, columns: Sequence[str]) -> tuple[Array, Array]:
    """The value of each row, and whether it was looked at. A single column keeps its values, to match any other."""
    arrays = [read.columns[name].values.astype(np.uint64) for name in columns]
    if list(columns) == [KEY]:
        return arrays[0], np.ones(len(arrays[0]), bool)
    values = arrays[0]
    for array in arrays[1:]:
        values = values * _ODD + array
    return values, np.all([array != UNREAD for array in arrays], axis=0) & (values != 0)


def _row(read: Read, place: int) -> Row:
    label, keys = read.labels.get(place, ""), read.columns.get(KEY)
    if os.path.isabs(label):
        label = shown_data(label)
    name = label or f"row {place}"
    if keys and keys.kind is Kind.INDEX and place < len(keys.values):
        name = f"index {keys.values[place]}" + (f" ({label})" if label else "")
    return Row((read.rank, read.worker, place), name)


def shared_rows(given: Selection, due: Selection, splits: Splits) -> Answer:
    """`given` is evaluated on, and `due` trained on. With nothing but keys, those must be of one dataset."""
    answers = [_of_rung(given, due, rung) for rung in _rungs(given, due, splits)]
    if splits.token_bits:
        names = [name for name, column in given.columns.items() if column.kind is Kind.SPANS and name in due.columns]
        answers += [_of_spans(given, due, name, splits) for name in names]
    return strongest(answers)


def strongest(answers: Sequence[Answer]) -> Answer:
    """The largest leak, or else the answer that has compared most."""

    def strength(answer: Answer) -> tuple[int, ...]:
        counts = answer.counts
        figures = (counts.repeated or 0, counts.delivered * (counts.expected or 0), counts.natural) if counts else ()
        return (Unknown, Same, Different).index(type(answer)), *figures

    return max(answers, key=strength, default=Unknown("they have no field in common that tells samples apart"))


def _rungs(given: Selection, due: Selection, splits: Splits) -> Iterator[_Rung]:
    if list(given.columns) == [KEY] == list(due.columns):
        yield _Rung("sampler indices", [KEY], [KEY], is_certain=True)
        return
    if FILE in splits.whole_origins and PATH in given.columns and PATH in due.columns:
        yield _Rung("file names", [PATH], [PATH], is_certain=True, can_clear=False)
    own_origins = [name for name in ORIGINS if name in given.columns and name in splits.whole_origins]
    arrays = [name for name in _fields(given) if given.columns[name].kind is Kind.ARRAY]
    for theirs in (name for name in ORIGINS if name in due.columns):
        for ours in own_origins + (arrays if theirs != FILE else []):
            # Rows of a table may rightly share a part, such as one customer's features.
            is_whole_sample = ours in own_origins and (ours == FILE or splits.has_pictures)
            method = "the bytes of their files" if theirs == FILE else "contents before augmentation"
            yield _Rung(method, [ours], [theirs], math.inf if is_whole_sample else 0, can_clear=ours == theirs)
    yield from _rungs_of_contents(given, due, splits)


def _fields(selection: Selection) -> list[str]:
    return [
        name for name, each in selection.columns.items() if each.kind in FIELD_KINDS and name not in (PATH, *ORIGINS)
    ]


def _rungs_of_contents(given: Selection, due: Selection, splits: Splits) -> Iterator[_Rung]:
    common = [name for name in _fields(given) if name in due.columns]
    stable = [name for name in common if name not in splits.varying]
    rich = [name for name in stable if given.columns[name].kind is not Kind.NUMBER]
    naming = [name for name in stable if _is_unique(due, [name])]
    if not stable or (stable != common and not (rich and _is_unique(given, stable))):
        return
    has_tokens = any(each.kind is Kind.SPANS for each in given.columns.values())
    is_resized = any(
        given.columns[name].kind is Kind.ARRAY and given.columns[name].width != due.columns[name].width
        for name in stable
    )
    is_padded = any(each.columns[name].is_padded for each in (given, due) for name in stable)
    can_clear = not is_padded and (has_tokens or not is_resized)
    # An id or a path beside the data would hide a copy.
    has_array = any(given.columns[name].kind is Kind.ARRAY for name in stable)
    ids = [
        name
        for name in naming
        if given.columns[name].kind is Kind.NUMBER or (has_array and given.columns[name].kind is Kind.TEXT)
    ]
    for fields in {tuple(stable), tuple(name for name in stable if name not in ids or not rich)}:
        bits = sum(splits.bits.get(name, given.columns[name].width / 4) for name in fields)
        yield _Rung("contents", fields, fields, tolerances.CORRELATED * bits, can_clear=can_clear)


def _is_unique(selection: Selection, columns: Sequence[str]) -> bool:
    values = _Rows(selection, columns).values
    return len(distinct(values)) >= tolerances.UNIQUE * len(values) > 0


def _of_rung(given: Selection, due: Selection, rung: _Rung) -> Answer:
    if list(rung.given) == [KEY]:
        one_in = max(given.one_in, due.one_in)
        given, due = (each.changed(lambda read: _thinned_keys(read, one_in)) for each in (given, due))
    ours, theirs = _Rows(given, rung.given), _Rows(due, rung.due)
    kinds, times = tally(theirs.values)
    is_shared = np.isin(ours.values, kinds)
    shared = int(is_shared.sum())
    counts = Counts(
        rung.method,
        len(ours.values),
        given.is_whole and due.is_whole,
        expected=len(theirs.values),
        is_by_keys=list(rung.given) == [KEY],
        has_gaps=ours.has_gaps or theirs.has_gaps,
    )
    if not (len(ours.values) and len(theirs.values)):
        return Unknown(_HIDDEN, lacks_identity=True)
    twins = int(times[times > 1].sum())
    is_leak = shared > 0 and rung.is_certain
    if shared >= tolerances.FEWEST_LEAKED and not is_leak:
        natural = (twins + 1) / len(theirs.values) * len(ours.values)
        is_unexplained = shared > (1 + 2 * tolerances.NATURAL_SPREAD) * natural + tolerances.SIGMAS * math.sqrt(natural)
        is_no_chance = rung.bits > math.log2(len(theirs.values)) + tolerances.CHANCE_BITS
        has_many = len(distinct(ours.values[is_shared])) >= tolerances.FEWEST_LEAKED_KINDS
        is_leak = is_unexplained or (is_no_chance and has_many and shared > tolerances.LEAKED_TWINS * len(ours.values))
    if not is_leak:
        counts = replace(counts, repeated=0, natural=shared)
        return Same(counts) if rung.can_clear else Unknown(_HIDDEN, counts, lacks_identity=True)
    pairs = [
        (ours.row(number), theirs.row(int(np.argmax(theirs.values == ours.values[number]))))
        for number in np.flatnonzero(is_shared)[:_EXAMPLES].tolist()
    ]
    return Different(replace(counts, repeated=shared, pairs=pairs), Pattern.SHARED)


def _thinned_keys(read: Read, one_in: int) -> Read:
    keys = read.columns[KEY].thinned(one_in)
    return replace(read, sizes=keys.counts, columns={KEY: keys})


def _of_spans(given: Selection, due: Selection, name: str, splits: Splits) -> Answer:
    """A batch stands for its rows, unless each row is a batch of its own."""
    length = given.columns[name].width
    reads = [read for read in given.reads if name in read.columns]
    one_in = max(read.columns[name].one_in for read in (*reads, *due.reads) if name in read.columns)
    ours = [read.columns[name].thinned(one_in) for read in reads]
    trained = joined([read.columns[name].thinned(one_in).values for read in due.reads if name in read.columns])
    kinds, times = tally(trained)
    values, sizes = joined([each.values for each in ours]), joined([read.sizes for read in reads])
    counts = Counts("token spans", int(sizes.sum()), given.is_whole and due.is_whole, expected=due.rows)
    if min(len(values), len(kinds)) < tolerances.FEWEST_SPANS:
        return Unknown("its rows are too short to compare in parts")
    if tolerances.CORRELATED * splits.token_bits * length < math.log2(len(kinds) * one_in) + tolerances.CHANCE_BITS:
        return Unknown("its vocabulary is too small to compare its rows in parts")
    is_frequent = times > max(tolerances.FREQUENT, tolerances.BOILERPLATE * np.median(times))
    is_rare, is_known = ~np.isin(values, kinds[is_frequent]), np.isin(values, kinds[~is_frequent])
    batches = np.repeat(np.arange(len(sizes)), joined([each.counts for each in ours]))
    rare, known = (np.bincount(batches[flags], minlength=len(sizes)) for flags in (is_rare, is_known))
    shares = known / np.maximum(rare, 1)
    is_leaked = (shares >= tolerances.LEAKED_ROW[length]) & (known >= tolerances.FEWEST_LEAKED)
    leaked = round(float(np.where(sizes == 1, 1, sizes * shares)[is_leaked].sum()))
    across = known.sum() / max(rare.sum(), 1)
    within = times[~is_frequent & (times > 1)].sum() / max(times[~is_frequent].sum(), 1)
    # Windows that are drawn at random overlap each other by chance, and so are no control.
    is_unexplained = splits.is_drawn or across > (1 + 2 * tolerances.NATURAL_SPREAD) * within
    are_many = leaked >= tolerances.leaked_in_part(counts.delivered * splits.coverage)
    if not (are_many and (is_unexplained or across >= tolerances.LEAKED_SPANS)):
        return Same(replace(counts, repeated=0, natural=leaked))
    pairs = []
    for batch in np.flatnonzero(is_leaked & (sizes == 1))[:_EXAMPLES].tolist():
        span = values[(batches == batch) & is_known][0]
        pairs.append((_holder(reads, name, span, batch), _holder(due.reads, name, span, None)))
    return Different(replace(counts, repeated=leaked, is_estimate=bool(sizes.max() > 1), pairs=pairs), Pattern.SHARED)


def _holder(reads: Sequence[Read], name: str, span: int, batch: int | None) -> Row:
    """The first row of that batch, counted over all reads, or else of a batch that holds the span."""
    for read in (each for each in reads if name in each.columns):
        column = read.columns[name]
        if batch is None and len(places := np.flatnonzero(column.values == span)):
            batch = int(np.searchsorted(np.cumsum(column.counts), places[0], "right"))
        if batch is not None and batch < len(read.sizes):
            return _row(read, int(read.sizes[:batch].sum()))
        batch = None if batch is None else batch - len(read.sizes)
    raise LookupError(span)
