"""The row-by-row comparison, on made-up reads."""

import numpy as np
import pytest

from loadaudit.auditor.ledger.answers import Different, Same, Unknown
from loadaudit.auditor.ledger.sequences import mixture_differs, same_sequence, share_in_common
from loadaudit.auditor.ledger.table import Read, Selection, Values
from loadaudit.runtime.events.samples import Kind

ROWS = np.arange(400)


def read(is_whole=True, **fields):
    sizes = np.full(len(next(iter(fields.values()))) // 4, 4)
    columns = {name: Values(Kind.NUMBER, np.array(each, np.uint64), sizes) for name, each in fields.items()}
    return Selection((Read(0, None, sizes, np.arange(len(sizes)), columns, is_whole),))


@pytest.mark.parametrize(
    ("given", "answer"),
    [
        (read(x=ROWS), Same),
        (read(False, x=ROWS[:200]), Same),
        (read(x=ROWS[:396]), Different),
        (read(x=np.where(ROWS == 399, 7, ROWS)), Different),
        (read(x=[1, 0, *ROWS[2:]]), Different),
        (read(y=ROWS), Different),
    ],
)
def test_one_row_is_enough_for_a_difference(given, answer):
    assert type(same_sequence(given, read(x=ROWS))) is answer


@pytest.mark.parametrize(("labels", "answer"), [(ROWS, Same), (ROWS % 2, Unknown)])
def test_what_chance_leaves_must_still_tell_the_rows_apart(labels, answer):
    given, due = read(x=ROWS + 1000, y=labels), read(x=ROWS, y=labels)
    assert type(same_sequence(given, due, frozenset({"x"}))) is answer


@pytest.mark.parametrize(("shares", "differs"), [((0.9, 0.05, 0.05), False), ((0.34, 0.33, 0.33), True)])
def test_a_mixture_may_differ_only_by_chance(shares, differs):
    dice = np.random.default_rng(0)
    due, given = (read(source=dice.choice(3, 400, p=each)) for each in ((0.9, 0.05, 0.05), shares))
    assert mixture_differs(given, due) is differs


def test_rows_in_common_are_counted_with_their_repeats():
    assert share_in_common(read(x=ROWS % 100), read(x=ROWS)) == 0.25
