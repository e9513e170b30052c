"""Two reads that should agree exactly: in their samples, in their order, or in how one goes on from a checkpoint."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.counting import Counted, bare_counts
from loadaudit.auditor.ledger.first_pass import first_pass
from loadaudit.auditor.ledger.identity import Identity, distinct, is_counter, recurrence
from loadaudit.auditor.ledger.table import Array, Selection
from loadaudit.auditor.ledger.terms import Terms
from loadaudit.runtime.events.samples import Kind

_ONLY_COUNTED = "its samples differ from run to run, so only their number was compared"


def _agree(identity: Identity, terms: Terms) -> bool:
    """Whether the reads that should be equal are, so that a difference cannot be chance."""
    shares = [recurrence(identity, pair) for pair in terms.controls]
    return identity.is_stable and all((share or 0) >= 1 - tolerances.RECURS for share in shares)


def same_samples(given: Selection, due: Selection, identities: list[Identity], terms: Terms) -> Answer:
    counts = replace(bare_counts(given), expected=due.rows)
    for identity in identities:
        if identity.span or identity.needs_reference:
            continue
        ours, theirs = Counted(given.as_whole(), identity), Counted(due.as_whole(), identity)
        extra, missing = round(ours.beyond(theirs)), round(theirs.beyond(ours))
        own = replace(counts, method=identity.method, repeated=extra, missing=missing)
        if extra == missing <= terms.slack and ours.values == given.rows // identity.one_in:
            return Same(own)
        if _agree(replace(identity, is_stable=identity.is_stable or bool(terms.controls)), terms):
            return Different(
                replace(own, missing_examples=theirs.names(theirs.lacking_in(ours))), Pattern.OTHER_SAMPLES
            )
    spans = next((each for each in identities if each.span), None)
    if spans and terms.earlier and (answer := _same_documents(given, due, terms.earlier, spans, terms)):
        return answer
    if given.rows == due.rows:
        return Unknown(_ONLY_COUNTED, counts) if due.rows else Same(counts)
    if any(first.rows != second.rows for first, second in terms.controls) and given.rows:
        return Unknown("its epochs differ in length from run to run", counts)
    shortfall = due.rows - given.rows
    return Different(replace(counts, missing=max(shortfall, 0), repeated=max(-shortfall, 0)), Pattern.OTHER_SAMPLES)


def _same_documents(
    given: Selection, due: Selection, earlier: Selection, spans: Identity, terms: Terms
) -> Answer | None:
    """Rows that are packed in another order have nothing in common but their spans."""
    resumed, after, before = (spans.values(each) for each in (given, due, earlier))
    rows_for_a_value = due.rows / max(len(after), 1)
    repeated = round(int((np.isin(resumed, before) & ~np.isin(resumed, after)).sum()) * rows_for_a_value)
    counts = Counts(spans.method, given.rows, True, expected=due.rows, repeated=repeated, is_estimate=True)
    # A document that is due on both sides of the checkpoint seems repeated if it is augmented otherwise.
    on_both_sides = 0 if _agree(spans, terms) else len(np.intersect1d(before, after)) * rows_for_a_value
    by_chance = tolerances.VARIANTS_SPREAD * on_both_sides
    if repeated > terms.slack + 1 + by_chance:  # The document at the checkpoint lies on both sides.
        return Different(replace(counts, missing=max(due.rows - given.rows + repeated, 0)), Pattern.OTHER_SAMPLES)
    is_known = np.isin(after, resumed).mean() >= 1 - tolerances.SPANS_ACROSS_DOCUMENTS
    return Same(counts) if is_known and given.rows == due.rows else None


def same_order(given: Selection, due: Selection, identities: list[Identity]) -> Answer:
    stable = [each for each in identities if each.is_stable and not each.span]
    others = [each for each in identities if not (each.is_stable or each.span or each.needs_reference)]
    for identity in (*stable, *others, *[each for each in identities if each.span][:1]):
        places, equal, kinds = _places(given, due, identity)
        counts = Counts(identity.method, round(places * given.rows / max(len(identity.values(given)), 1)), False)
        if kinds >= tolerances.FEWEST and equal >= tolerances.SAME_ORDER * places:
            return Same(counts)
        if identity.is_stable and equal < places and (identity.is_exact or identity.span or equal < places / 4):
            return Different(counts, Pattern.MOVED)
    return _order_of_labels(given, due)


def _places(given: Selection, due: Selection, identity: Identity) -> tuple[int, int, int]:
    """How many places the readers have in common, at how many they agree, and how many kinds of row stand there."""
    places = equal = kinds = 0
    for ours, theirs in zip(given.reads, due.reads, strict=False):
        first, second = identity.of(ours).values, identity.of(theirs).values
        common = min(len(first), len(second))
        places += common
        equal += int((first[:common] == second[:common]).sum())
        kinds += len(distinct(first[:common]))
    return places, equal, kinds


def _order_of_labels(given: Selection, due: Selection) -> Answer:
    """Augmentation hides which sample stands where, but the sequence of their labels still shows the order."""
    for name, column in given.columns.items():
        if column.kind is not Kind.NUMBER or name not in due.columns or is_counter(given, name):
            continue
        labels = Identity("labels", (name,), is_stable=False, is_exact=False)
        places, equal, kinds = _places(given, due, labels)
        if kinds > len(given.reads) and (recurrence(labels, (given, due)) or 0) >= tolerances.EXACT:
            counts = Counts(labels.method, places, is_whole=False)
            if equal < tolerances.SAME_ORDER * places:
                return Different(counts, Pattern.MOVED)
            if places >= tolerances.FEWEST_LABELS:
                return Same(counts)
    return Unknown("its samples cannot be told apart, so their order cannot be seen")


def continuation(given: Selection, due: Selection, identities: list[Identity], terms: Terms) -> Answer:
    """Neither read has reached the epoch's end, so a row is lost only if rows that stood well after it have come."""
    assert terms.earlier
    if isinstance(order := same_order(given, due, identities), Same):
        return order
    usable = [each for each in identities if not each.span and not each.needs_reference and _agree(each, terms)]
    usable += [each for each in identities if not each.span and each.is_stable and not each.needs_reference]
    for identity in (*usable[:1], *[each for each in identities if each.span][:1]):
        answer = _continues(given, due, terms.earlier, identity, terms)
        if not isinstance(answer, Unknown):
            return answer
    if any(isinstance(same_order(*pair, identities), Same) for pair in terms.controls):
        return Unknown("a resumed run has another order, and the epoch is too long to see whether it has the same rows")
    return Unknown("its order differs from run to run, and the epoch is too long to compare as a whole")


def _continues(given: Selection, due: Selection, earlier: Selection, identity: Identity, terms: Terms) -> Answer:
    before, after, resumed = (identity.values(each) for each in (earlier, due, given))
    rows_for_a_value = due.rows / max(len(after), 1)
    if passed := first_pass(due, identity):  # Only the rest of the first pass is owed.
        after = after[: max(len(identity.values(passed)) - len(before), 0)]
        resumed = resumed[: len(after)]
    if min(len(after), len(resumed)) < tolerances.FEWEST:
        return Unknown("too little follows the checkpoint")
    is_early = np.isin(resumed, before) & ~np.isin(resumed, after)
    repeated = round(int(is_early[: len(resumed) // 2].sum()) * rows_for_a_value)
    horizon = _horizon(resumed, after)
    if horizon is None and not np.isin(resumed, after).any() and not identity.span and _agree(identity, terms):
        horizon = len(after)  # It has skipped all that was read of the unbroken run.
    lost = round(int((~np.isin(after[:horizon], resumed)).sum()) * rows_for_a_value) if horizon else 0
    counts = Counts(identity.method, given.rows, False, expected=due.rows, repeated=repeated, missing=lost)
    if max(lost, repeated) > terms.slack:
        return Different(replace(counts, is_estimate=bool(identity.span)), Pattern.OTHER_SAMPLES)
    return Same(counts) if horizon else Unknown("its order is new", counts)


def _horizon(resumed: Array, after: Array) -> int | None:
    """The place in the unbroken run before which every row should have come. None if the orders are unrelated."""
    kinds, firsts = np.unique(after, return_index=True)
    is_known = np.isin(resumed, kinds)
    if is_known.sum() < tolerances.FEWEST:
        return None
    places = firsts[np.searchsorted(kinds, resumed[is_known])]
    shifts = places - np.flatnonzero(is_known)
    if np.percentile(np.abs(shifts - np.median(shifts)), 99) > tolerances.LOCAL_REORDER * len(places):
        return None
    return int(np.median(places))
