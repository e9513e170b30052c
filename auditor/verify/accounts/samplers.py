"""Whether the keys that samplers gave are each key of the dataset once, or differ from that by design."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.compare import compare, distinct_keys
from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.runtime.events.samples import EpochTold, SamplerFacts, Source


def repeated_keys(keys: Selection, due: Selection | None, sampler: SamplerFacts, terms: Terms) -> Answer:
    if sampler.repeats_on_purpose:
        return compare(keys.as_one_reader(), None, Aspect.REPEATS, replace(terms, with_replacement=True))
    # An epoch that is longer than its dataset oversamples, and one that draws at random owes no index a turn.
    is_bound = due is not None and not sampler.may_draw and keys.rows <= due.rows + terms.slack
    return compare(keys, due if is_bound else None, Aspect.REPEATS, replace(terms, may_repeat=sampler.may_draw))


def lost_keys(records: Sequence[RankRecord], keys: Selection, due: Selection, repeats: Answer, terms: Terms) -> Answer:
    """`records` are the ranks that together have given those keys."""
    answer = compare(keys, due, Aspect.LOSSES, terms)
    counts, sampler = answer.counts, records[0].sampler
    if counts is None or not (keys.is_whole and due.is_whole):
        return answer
    if isinstance(repeats, Different):
        return compare(keys, due, Aspect.LOSSES, replace(terms, with_replacement=False))
    reached, owed = distinct_keys(keys), distinct_keys(due)
    if owed - reached <= terms.slack + tolerances.sampling_error(owed, keys.one_in):
        return Same(replace(counts, missing=max(owed - reached, 0) if keys.one_in == 1 else 0))
    counts = replace(counts, expected=owed, missing=owed - reached)
    if why := _why_left_open(records, keys, terms):
        return Unknown(why, replace(counts, missing=None))
    if sampler.covers_dataset and not sampler.with_replacement:
        return Different(counts, Pattern.MISSING)
    return _judge_shortfall(records, keys, counts, terms.slack)


def _why_left_open(records: Sequence[RankRecord], keys: Selection, terms: Terms) -> str | None:
    first = records[0]
    if first.sampler.starts_midway:
        return "the epoch was resumed midway, so its first samples were not seen"
    if (first.sampler.replicas or 1) > 1 == len(records):
        return f"its sampler takes the share of one of {first.sampler.replicas} ranks, and the others did not run"
    asked = [each.read_apart(Source.SAMPLER) for each in records]
    unused = sum(each.rows for each in asked if each) - keys.rows
    if (unused > terms.slack and not first.sampler.may_draw) or not first.epoch.takes_every_batch:
        return "the loop does not get a row for each index that the sampler gives, which may be its design"
    return None


def _judge_shortfall(records: Sequence[RankRecord], keys: Selection, counts: Counts, slack: int) -> Answer:
    """A random subset reaches the rest in later epochs. What is left out for good is a filter, unless it is most."""
    assert counts.expected and counts.missing
    first, reached = records[0], counts.expected - counts.missing
    by_design = Same(replace(counts, expected=None, missing=None, missing_examples=[], is_random_subset=True))
    later = [each for record in records for each in _later_keys(record)]
    new = distinct_keys(Selection.together([keys, *later])) - reached
    # `drop_last` after a shuffle leaves out other rows in each epoch, also of a set that never changes.
    if new > slack and new >= tolerances.NEW_EACH_EPOCH * min(reached, counts.missing):
        return by_design
    if not later and first.sampler.with_replacement and reached >= tolerances.DRAWN_WIDELY * keys.rows:
        return by_design
    is_fixed = later and not any(each.has_other_means for each in first.of(EpochTold))
    if is_fixed and first.loader.trains and counts.missing >= tolerances.UNREACHED * counts.expected:
        return Different(counts, Pattern.UNREACHABLE)
    left_out = f"{counts.missing:,} of {counts.expected:,} rows"
    why = f"leaves out the same {left_out} in each epoch" if is_fixed else f"leaves out {left_out} in this epoch"
    return Unknown(f"its sampler {why}, which may be its design", counts)


def _later_keys(record: RankRecord) -> list[Selection]:
    later = [record.keys_in(each) for each in record.epochs if each is not record.epoch]
    return [each for each in (record.read_apart(Source.SAMPLER, 1), *later) if each and each.has_keys and each.is_whole]
