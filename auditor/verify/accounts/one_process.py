"""Repeats and losses within one process: by its sampler, or between the workers of its stream."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import (
    Answer,
    Counts,
    Different,
    Pattern,
    Same,
    Unknown,
    best_evidence,
    is_blurred,
)
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.counting import bare_counts
from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.verify.accounts.answers import Answers
from loadaudit.auditor.verify.accounts.datasets import reads_from_a_cursor
from loadaudit.auditor.verify.accounts.epochs import EpochRecord
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.accounts.samplers import lost_keys, repeated_keys
from loadaudit.runtime.events.samples import Source


def judge_process(record: RankRecord, is_alone: bool) -> Answers:
    """`is_alone` says that no other rank shares the data with it."""
    if not record.epoch.selection.reads:
        nothing = Unknown("the loop received no batch")
        return Answers(nothing, nothing if is_alone else None, record)
    repeats = _repeats(record, record.epoch)
    losses = _losses(record, repeats) if is_alone else None
    if not isinstance(repeats, Different):
        for number, epoch in enumerate(record.epochs, start=1):
            if epoch is not record.epoch and isinstance(later := _repeats(record, epoch), Different):
                return Answers(later, losses, record, number)
    return Answers(repeats, losses, record)


def _repeats(record: RankRecord, epoch: EpochRecord) -> Answer:
    if record.is_indexed:
        return _repeated_indices(record, epoch)
    if epoch is not record.epoch:
        # A later epoch may hold other data than the dry run saw, so its readers are judged by each other alone.
        answer = compare(epoch.selection, None, Aspect.REPEATS, record.terms)
        is_suspect = isinstance(answer, Different) and (alone := record.read_apart(Source.ONE_READER))
        return compare(epoch.selection, alone, Aspect.REPEATS, record.terms) if is_suspect else answer
    return as_drawn(record, _of_stream(record, record.read_apart(Source.ONE_READER), Aspect.REPEATS))


def as_drawn(record: RankRecord, repeats: Answer) -> Answer:
    """What a function that draws at random repeats is its design."""
    if not (record.loader.facts.draws and isinstance(repeats, Same)):
        return repeats
    counts = repeats.counts
    equal = counts.delivered - (counts.distinct or counts.delivered)
    return Same(replace(counts, repeated=0, natural=equal, is_random_subset=True))


def _repeated_indices(record: RankRecord, epoch: EpochRecord) -> Answer:
    keys = record.keys_in(epoch)
    if keys is None:
        return _repeated_contents(record) if epoch is record.epoch else Unknown("its keys were not seen")
    terms = replace(record.terms, controls=())
    answer = repeated_keys(keys, record.promised if epoch is record.epoch else None, record.sampler, terms)
    if epoch is record.epoch and isinstance(answer, Same) and answer.counts.distinct == answer.counts.delivered:
        # Distinct indices give the same rows where the dataset ignores the index, or fills one buffer.
        contents = _repeated_contents(record)
        if is_blurred(contents) and reads_from_a_cursor(record):
            return Different(_each_worker_repeats(record), Pattern.IN_STEP)
        if isinstance(contents, Different) and contents.pattern is Pattern.IN_STEP and contents.counts.is_lower_bound:
            return answer  # The rows are random, and the workers draw alike: that is `repeated-randomness`.
        if isinstance(contents, Different) or (isinstance(contents, Same) and not epoch.selection.has_keys):
            return contents
    return answer


def _each_worker_repeats(record: RankRecord) -> Counts:
    given = record.epoch.selection
    distinct = max(read.rows for read in given.reads)
    counts = replace(bare_counts(given), method="contents with a fixed seed")
    return replace(counts, distinct=distinct, repeated=given.rows - distinct)


def _repeated_contents(record: RankRecord) -> Answer:
    """The dry run has read the first indices one by one. As many rows of the loop should be the same rows."""
    given, due = record.epoch.selection.without_keys(), record.read_apart(Source.ONE_READER)
    if due is None:
        return compare(given, None, Aspect.REPEATS, record.terms)
    if given.is_whole and due.is_whole:
        return compare(given, due.without_keys(), Aspect.REPEATS, record.terms)
    sizes = given.as_delivered().reads[0].sizes
    start = given.steps(0, int((np.cumsum(sizes) <= due.rows).sum()))
    due = due.changed(lambda read: read.first_rows(start.rows))
    answer = compare(start.as_whole(), due.without_keys().as_whole(), Aspect.REPEATS, record.terms)
    return replace(answer, counts=replace(answer.counts, is_whole=False)) if answer.counts else answer


def _losses(record: RankRecord, repeats: Answer) -> Answer:
    if record.is_indexed:
        return _lost_indices(record, repeats)
    if record.loader.facts.draws:
        return owed_nothing(record.epoch.selection)
    if record.inner is None:
        if record.hidden_readers > 1 and record.loader.facts.length is None and record.epoch.selection.is_whole:
            return Unknown("it has threads or processes of its own, and no `len()` says what they owe", repeats.counts)
        return _of_stream(record, record.epoch.selection, Aspect.LOSSES)
    if record.readers > 1 and record.read_apart(Source.ONE_READER) is None:
        return Unknown("its dataset could not be read by a single reader", repeats.counts)
    due = record.everything
    if isinstance(repeats, Different) and repeats.pattern is Pattern.COPIES_IN_A_BATCH:
        due = record.read_apart(Source.ONE_READER) or due  # Only there is each sample seen before the next replaces it.
    answer = _of_stream(record, due, Aspect.LOSSES)
    if isinstance(answer, Different) and not _passes_on_all(record):
        return Unknown("the loop gets only part of the batches of the DataLoader inside, which may be its design")
    return answer


def owed_nothing(given: Selection) -> Answer:
    """The losses of a function that picks each batch at random."""
    return Same(replace(bare_counts(given), is_random_subset=True))


def _passes_on_all(record: RankRecord) -> bool:
    """A wrapper may skip batches, or end before its DataLoader does."""
    assert record.inner
    if not record.epoch.takes_every_batch:
        return False
    fetched = record.fetches.reads((record.inner.reader.data_loader, record.inner.reader.iteration)).values()
    return not record.epoch.selection.is_whole or sum(read.rows for read in fetched) == record.epoch.selection.rows


def _lost_indices(record: RankRecord, repeats: Answer) -> Answer:
    keys, given, alone = record.keys, record.epoch.selection, record.read_apart(Source.ONE_READER)
    if isinstance(repeats, Different) and not repeats.counts.is_by_keys:
        if not (alone and alone.is_whole and given.is_whole):
            return Unknown("its indices do not decide which rows come")
        answer = compare(given.without_keys(), alone.without_keys(), Aspect.LOSSES, record.terms)
        if is_blurred(answer) and not repeats.counts.is_lower_bound:
            # An epoch is as long as it should be, so each repeat has taken the place of a sample.
            return Different(
                replace(repeats.counts, expected=alone.rows, missing=repeats.counts.repeated), Pattern.MISSING
            )
        return answer
    if keys is None:
        return Unknown("its sampler's keys could not be read", repeats.counts)
    terms = replace(record.terms, controls=())
    if record.promised is None:  # With no length to go by, the sampler's own epoch is all that is due.
        return compare(keys, keys, Aspect.LOSSES, replace(terms, may_repeat=True))
    return lost_keys([record], keys, record.promised, repeats, terms)


def _of_stream(record: RankRecord, due: Selection | None, aspect: Aspect) -> Answer:
    given = record.epoch.selection
    terms = replace(record.terms, second_due=record.read_apart(Source.ONE_READER, 1))
    if aspect is Aspect.LOSSES:
        terms = replace(terms, slack=tolerances.stream_padding(1, record.readers, given.widest_batch))
    answers = [compare(given, due, aspect, terms)]
    fixed, fixed_due = (record.read_apart(Source.FIXED_SEED, number) for number in (0, 1))
    if fixed and fixed_due and is_blurred(answers[0]):
        answers += with_fixed_seed(given, fixed, fixed_due, aspect, terms)
    if not given.is_whole and not record.is_endless:
        answers += of_shards([record], record.read_apart(Source.SHARDS, 1), aspect, terms)
    return best_evidence(answers)


def with_fixed_seed(
    given: Selection, fixed: Selection, due: Selection | None, aspect: Aspect, terms: Terms
) -> list[Answer]:
    """Augmentation hides the samples of the run itself. A read with a fixed seed stands in for it, if it is as long."""
    if given.is_whole and not (fixed.is_whole and abs(fixed.rows - given.rows) <= terms.slack):
        return []
    if terms.with_replacement or (terms.is_endless and aspect is Aspect.LOSSES and due is None):
        return []
    # What each reader gives first is drawn freely.
    terms = replace(terms, controls=(), second_due=None, slack=terms.slack + len(fixed.reads) * fixed.widest_batch)
    answer = compare(fixed.without_keys(), due and due.without_keys(), aspect, terms)
    return [replace(answer, counts=_as_delivered(answer.counts, given, fixed)) if answer.counts else answer]


def _as_delivered(counts: Counts, given: Selection, fixed: Selection) -> Counts:
    """The figures of a read with a fixed seed, less the rows that the run itself dropped from its last batches."""
    equal = counts.delivered - (counts.distinct or counts.delivered)
    is_estimate = counts.is_estimate or (equal > 0 and not fixed.has_keys)
    counts = replace(counts, method="contents with a fixed seed", is_estimate=is_estimate, is_read_apart=True)
    if not given.is_whole:
        return counts
    if counts.distinct is not None and counts.delivered != given.rows:
        counts = replace(counts, distinct=given.rows - equal, readers=bare_counts(given).readers)
    if counts.missing is not None and counts.expected is not None:
        counts = replace(counts, missing=max(counts.expected - given.rows + (counts.repeated or 0), 0))
    return replace(counts, delivered=given.rows)


def of_shards(records: list[RankRecord], due: Selection | None, aspect: Aspect, terms: Terms) -> list[Answer]:
    """In an epoch that is too long to read, the lists of files can show a fault, though they cannot rule one out."""
    lists = [each.read_apart(Source.SHARDS) for each in records]
    if not all(own and len(own.reads) == record.readers for own, record in zip(lists, records, strict=True)):
        return []
    given = Selection.together(each for each in lists if each)
    contents = {frozenset(read.columns["file"].values.tolist()) for read in given.reads}
    if len(contents) < len(given.reads) and (terms.between_ranks or records[0].knows_its_workers):
        return []  # Readers with the same list may still split it sample by sample.
    slack = int(tolerances.LOST_SHARDS * given.rows)
    own_terms = Terms(slack=slack, between_ranks=terms.between_ranks, with_replacement=terms.with_replacement)
    answer = compare(given, due, aspect, own_terms)
    if not isinstance(answer, Different):
        return []
    return [replace(answer, counts=replace(answer.counts, method="shards", unit="shard"))]
