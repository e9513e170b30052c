"""What a stream with no end never comes to, in all that was read of it."""

from __future__ import annotations

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.counting import Counted
from loadaudit.auditor.ledger.identity import tally
from loadaudit.auditor.ledger.table import Array


def spans_never_reached(given: Counted, due: Counted) -> float:
    """In rows. Each side has spans across documents that the other lacks, and those cancel out."""
    ours, theirs = (each.identity.values(each.read) for each in (given, due))
    our_regular, their_regular = _in_most_passes(ours), _in_most_passes(theirs)
    if not len(our_regular) or not len(their_regular):
        return 0
    share = (~np.isin(their_regular, ours)).mean() - (~np.isin(our_regular, theirs)).mean()
    return float(share * due.rows) if share > tolerances.SPANS_BY_CHANCE else 0


def _in_most_passes(values: Array) -> Array:
    kinds, counts = tally(values)
    passes = np.median(counts[counts > 1]) if (counts > 1).any() else 0
    regular: Array = kinds[counts >= max(2, passes / 2)]
    return regular


def rows_never_reached(given: Counted, due: Counted) -> float:
    """A stream that draws at random has only nearly reached everything."""
    identity = given.identity
    lacking = (~np.isin(due.kinds, identity.values(given.read))).sum() * identity.one_in
    return float(lacking) if lacking > (1 - tolerances.GONE_ROUND) * due.rows or not due.repeats else 0
