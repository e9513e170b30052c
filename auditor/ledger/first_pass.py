"""A stream with no end repeats everything in time. It is judged on its first pass over the data."""

from __future__ import annotations

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.identity import Identity, distinct, tally
from loadaudit.auditor.ledger.table import Array, Selection, joined


def first_pass(selection: Selection, identity: Identity) -> Selection | None:
    """None unless every reader has come to rows that have all been delivered before."""
    reads = [read for read in selection.reads if read.rows]
    values = [identity.of(read).values for read in reads]
    if selection.is_whole or not reads or not _has_gone_round(values, identity):
        return None
    own_kinds = [len(distinct(own)) for own in values]
    kinds = len(distinct(joined(values)))
    if kinds < tolerances.FEWEST:
        return None
    if sum(own_kinds) == kinds and not identity.span:
        lengths = own_kinds  # Each reader keeps to a share of its own, and these may differ in size.
    else:
        length = _pass_length(values) if identity.span else kinds
        # In training, all readers advance by equally many batches, however far each of them was read here.
        paces = [len(own) / len(read.sizes) for read, own in zip(reads, values, strict=True)]
        lengths = [round(length * pace / sum(paces)) for pace in paces]
    rows = {
        read: length * read.rows / max(len(own), 1) for read, length, own in zip(reads, lengths, values, strict=True)
    }
    return selection.changed(lambda read: read.first_rows(rows.get(read, 0)))


def _has_gone_round(values: list[Array], identity: Identity) -> bool:
    cuts = [len(own) - max(int(tolerances.TAIL * len(own)), tolerances.FEWEST) for own in values]
    if min(cuts) < tolerances.FEWEST:
        return False
    before = distinct(joined([own[:cut] for own, cut in zip(values, cuts, strict=True)]))
    needed = tolerances.GONE_ROUND_IN_SPANS if identity.span else tolerances.GONE_ROUND
    # Boilerplate has come before in every tail, so each value counts once.
    tails = (distinct(own[cut:]) for own, cut in zip(values, cuts, strict=True))
    return all(np.isin(tail, before).mean() >= needed for tail in tails)


def _pass_length(values: list[Array]) -> int:
    """In spans. Those across two documents are new in every pass, so the number of distinct spans is too high."""
    everything = joined(values)
    _, counts = tally(everything)
    recurring = counts[counts > 1]
    if (passes := float(np.median(recurring))) >= 3:
        return int(len(everything) / passes)
    # After few passes, the first ends where the share of new spans drops.
    places = joined([np.linspace(0, 1, len(own)) for own in values])
    _, firsts = np.unique(everything[np.argsort(places, kind="stable")], return_index=True)
    firsts.sort()
    lead = np.arange(len(firsts)) - firsts * len(firsts) / len(everything)
    return int(firsts[lead.argmax()])
