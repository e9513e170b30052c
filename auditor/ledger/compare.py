"""The one comparison. Workers, ranks, epochs, resumes, machines and `tune` all ask their questions through it."""

from __future__ import annotations

from dataclasses import replace

from loadaudit.auditor.ledger import matching, tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Same, Unknown, best_evidence
from loadaudit.auditor.ledger.balance import Balance
from loadaudit.auditor.ledger.counting import Counted, bare_counts
from loadaudit.auditor.ledger.identity import Identity, distinct, identities, unless_augmented
from loadaudit.auditor.ledger.leakage import shared_rows
from loadaudit.auditor.ledger.replay import replay
from loadaudit.auditor.ledger.table import KEY, Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms

_NO_TERMS = Terms()


def compare(given: Selection, due: Selection | None, aspect: Aspect, terms: Terms = _NO_TERMS) -> Answer:
    """Whether what was `given` is what was `due`. Repeats can be judged with nothing due, by the readers themselves."""
    if aspect is Aspect.SHARED and due:
        return shared_rows(given, due, terms.splits)
    controls = terms.controls
    if due and terms.second_due:
        controls += ((due, terms.second_due),)
    ladder = identities(given, due, controls)
    if aspect in (Aspect.REPEATS, Aspect.LOSSES):
        ladder = [unless_augmented(each, (*controls, (given, due)) if due else controls) for each in ladder]
    if aspect is Aspect.REPEATS:
        return _balance(given, due, ladder, aspect, terms) if given.rows else Same(bare_counts(given))
    if aspect is Aspect.REPLAY:
        return replay(given, due, ladder, terms)
    if due is None:
        return Unknown("nothing says which samples are due")
    if aspect is Aspect.LOSSES:
        return _balance(given, due, ladder, aspect, terms)
    if aspect is Aspect.SAMPLES:
        return matching.same_samples(given, due, ladder, terms)
    if aspect is Aspect.ORDER:
        return matching.same_order(given, due, ladder)
    return matching.continuation(given, due, ladder, terms)


def _balance(given: Selection, due: Selection | None, ladder: list[Identity], aspect: Aspect, terms: Terms) -> Answer:
    answers: list[tuple[Identity, Answer]] = []
    for identity in ladder or [Identity("counts", (), is_stable=False, is_exact=False)]:
        balance = Balance(given, due, identity, terms)
        answers.append((identity, balance.repeats if aspect is Aspect.REPEATS else balance.losses))
    answers = _without_repacked_rows(answers)
    answer = best_evidence(answer for _, answer in answers)
    identity = next(identity for identity, own in answers if own is answer)
    if isinstance(answer, Same) and _draws_for_ever(answer.counts):
        return _of_all_draws(given, due, identity, ladder[0], terms)
    if isinstance(answer, Same) and identity.span:
        return Same(_in_rows(answer, given, ladder[0]))
    if isinstance(answer, Unknown) and answer.counts is None:
        return replace(answer, counts=bare_counts(given))
    if isinstance(answer, Different) and not answer.counts.readers:
        return replace(answer, counts=replace(answer.counts, readers=bare_counts(given).readers))
    return answer


def _without_repacked_rows(answers: list[tuple[Identity, Answer]]) -> list[tuple[Identity, Answer]]:
    """Each pass of a packed stream is cut into other rows, so its rows come round only after many passes."""

    def first_pass_rows(answer: Answer) -> int:
        return answer.counts.delivered if answer.counts and answer.counts.is_first_pass else 0

    by_spans = max((first_pass_rows(answer) for identity, answer in answers if identity.span), default=0)
    return [(identity, answer) for identity, answer in answers if not 0 < 2 * by_spans < first_pass_rows(answer)]


def _draws_for_ever(counts: Counts) -> bool:
    """What looked like a first pass is full of repeats that no test blames, so the stream has no passes."""
    repeats = counts.delivered - (counts.distinct or counts.delivered)
    return counts.is_first_pass and repeats > tolerances.DRAWN_REPEATS * counts.delivered


def _of_all_draws(given: Selection, due: Selection | None, identity: Identity, rows: Identity, terms: Terms) -> Answer:
    counted = Counted(given.as_whole(), rows)
    counts = bare_counts(given) if rows.span else counted.figures(natural=counted.repeats)
    # The few variants of an augmentation look like samples that are drawn at random, until a fixed seed shows more.
    counts = replace(counts, is_whole=False, is_random_subset=True, may_be_variants=not terms.with_replacement)
    reference = Counted(due, identity) if due else None
    if reference and reference.has_gone_round and not _draws_for_ever(reference.figures()):
        why = (
            "a single reader goes through its data in passes, and these readers repeat some before they reach the rest"
        )
        return Unknown(why, replace(counts, repeated=None, natural=0))
    return Same(counts)


def _in_rows(answer: Same, given: Selection, rows: Identity) -> Counts:
    """Spans have cleared the documents. The figures of whole rows are exact, where theirs are estimates."""
    counts = answer.counts
    equal = 0 if counts.is_first_pass or rows.span else round(Counted(given, rows).repeats)
    missing = None if counts.expected is None else max(counts.expected - counts.delivered, 0)
    return replace(
        counts,
        distinct=counts.delivered - equal,
        repeated=0 if counts.natural else equal,
        natural=equal if counts.natural else 0,
        missing=0 if counts.is_first_pass and missing else missing,
        is_estimate=counts.is_first_pass or (equal > 0 and not rows.is_exact),
    )


def distinct_keys(selection: Selection) -> int:
    identity = Identity("keys", (KEY,), is_stable=True, is_exact=True, one_in=selection.one_in)
    return len(distinct(identity.values(selection))) * identity.one_in
