"""Whether a resumed read begins with what came before its checkpoint, more than the unbroken read went on to."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.identity import Identity
from loadaudit.auditor.ledger.matching import same_order
from loadaudit.auditor.ledger.table import Array, Selection
from loadaudit.auditor.ledger.terms import Terms


def replay(given: Selection, due: Selection | None, identities: list[Identity], terms: Terms) -> Answer:
    """The unbroken read is the control: what comes again there is the data's own repeats, or chance."""
    earlier = terms.earlier
    assert earlier
    usable = [each for each in identities if not each.needs_reference and len(each.values(earlier))]
    rows = min(given.rows, earlier.rows)
    if not usable or rows < tolerances.FEWEST:
        return Unknown("too few samples stand on either side of the checkpoint")
    for identity in usable:
        before = identity.values(earlier)
        again = _share_within(given, identity, rows, before)
        by_chance = _share_within(due, identity, rows, before) if due else 0
        counts = Counts(identity.method, given.rows, is_whole=False, is_lower_bound=given.rows < earlier.rows)
        if by_chance > tolerances.SEEN_BY_CHANCE:
            is_replay = isinstance(same_order(given, earlier, [identity]), Same)
            is_replay &= not (due and isinstance(same_order(due, earlier, [identity]), Same))
        else:
            is_replay = _is_beyond_chance(again, by_chance, rows, terms)
        if is_replay:
            is_exact = again >= tolerances.EXACT or not (by_chance or identity.span)
            repeated = round(rows * (again if is_exact else again - by_chance))
            return Different(replace(counts, repeated=repeated, is_estimate=not is_exact), Pattern.OTHER_SAMPLES)
    # A seed that replays the draws replays their augmentation too.
    if terms.with_replacement or any(each.is_stable for each in usable):
        return Same(Counts(usable[0].method, given.rows, is_whole=False, repeated=0))
    return Unknown("its samples cannot be told apart", lacks_identity=True)


def _share_within(selection: Selection, identity: Identity, rows: int, before: Array) -> float:
    """Of the selection's first so many rows."""
    values = identity.values(selection)
    start = values[: math.ceil(len(values) * rows / max(selection.rows, 1))]
    return float(np.isin(start, before).mean()) if len(start) else 0


def _is_beyond_chance(again: float, by_chance: float, rows: int, terms: Terms) -> bool:
    # Readers that draw whole shards meet some of them again by chance, so from them only a large share counts.
    if terms.with_replacement and again < max(tolerances.REPLAYED, 2 * by_chance):
        return False
    return (again - by_chance) * rows > terms.slack + tolerances.SIGMAS * math.sqrt(2 * by_chance * rows + 1)
