"""The words for what the ledger has answered, shared by a run and by merged reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Account, Outcome, ReaderAccount, Status

RANKS_REPEAT = "ranks train on the same samples, so more machines add less data than they should"
SHARD_BY_RANK = "give the loader a `DistributedSampler`, or shard the stream by rank"
RANKS_LOSE = "part of the data reaches no rank, and is never trained on"
SPLIT_ONCE = "split the data once, by the global rank, after one shuffle that all ranks share"
UNEVEN = "ranks get different numbers of batches, so the others wait for ever when the first runs out"


def describe_batches(batches: Mapping[int, int]) -> str:
    return "batches in an epoch, by rank: " + ", ".join(f"{count:,}" for _, count in sorted(batches.items())[:16])


def _extent(counts: Counts) -> str:
    if counts.is_first_pass:
        return "in the first pass"
    return "in an epoch" if counts.is_whole else "at the start of an epoch"


def _about(counts: Counts) -> str:
    if counts.is_lower_bound and counts.repeated:
        return "at least "
    return "about " if counts.is_estimate else ""


def describe_repeats(answer: Different, readers: str) -> str:
    """`readers` is what to call those that were compared, such as "ranks"."""
    counts, about = answer.counts, _about(answer.counts)
    text = f"{about}{counts.repeated or 0:,} of {counted(counts.delivered, counts.unit)} {_extent(counts)} are repeats"
    if counts.method == "token spans":
        text += ", by their spans of tokens"
    if answer.pattern is Pattern.IN_STEP:
        return f"{text}: {readers} get the same ones in the same order"
    if answer.pattern is Pattern.ALL_READ_EVERYTHING:
        return f"{text}: each of the {readers} gets all of the data"
    if counts.is_lower_bound:
        return text
    return f"{text}, and {about}{counts.distinct or 0:,} are distinct"


def describe_losses(answer: Different, whom: str) -> str:
    counts = answer.counts
    due = counted(counts.expected or 0, counts.unit)
    when = "in any epoch" if answer.pattern is Pattern.UNREACHABLE else _extent(counts)
    return f"{_about(counts)}{counts.missing or 0:,} of {due} reach {whom} {when}"


def undecided(answer: Unknown, advice: str = "") -> Outcome:
    """`advice` says how to read further, where that can be done."""
    return Outcome(Status.UNDECIDED, answer.why + (f"; {advice}" if advice and answer.needs_longer_read else ""))


def no_repeats(answer: Same, size: int | None = None) -> Outcome:
    """`size` is that of the dataset, where it is known. An epoch that draws with replacement may be longer."""
    counts = answer.counts
    rows = counted(counts.delivered, "sample")
    if not counts.is_whole:
        is_a_part = size is not None and size >= counts.delivered
        rows = f"the first {counts.delivered:,} of {size:,} samples" if is_a_part else f"the first {rows}"
    equal = counts.delivered - (counts.distinct or counts.delivered)
    detail = f"no repeat in {rows}" if not equal else f"{rows}, of which {equal:,} repeat in the data or by design"
    if counts.is_random_subset:
        detail = f"it draws with replacement, by design as far as {rows} show"
    if counts.is_first_pass:
        detail += ", the first pass of an endless stream"
    return Outcome(Status.PASSED, f"{detail}, by {counts.method}")


def no_losses(answer: Same) -> Outcome:
    counts = answer.counts
    if counts.is_random_subset:
        return Outcome(Status.PASSED, "it draws its samples at random, so none is owed a turn")
    if counts.missing:
        return Outcome(Status.PASSED, f"{counts.missing:,} of {counts.expected:,} are left out, as by `drop_last`")
    return Outcome(Status.PASSED, f"none of {counted(counts.expected or counts.delivered, 'sample')} is missing")


def account_from(repeats: Answer, losses: Answer | None) -> Account | None:
    lost = losses.counts if losses else None
    counts = repeats.counts or lost
    if counts is None:
        return None
    if lost and (lost.unit, lost.delivered) == (counts.unit, counts.delivered):
        counts = replace(counts, expected=lost.expected, missing=lost.missing, missing_examples=lost.missing_examples)
    if counts.is_lower_bound and counts.distinct != counts.delivered:
        readers = [replace(each, distinct=None) for each in counts.readers]
        counts = replace(counts, distinct=None, repeated=None, natural=0, missing=None, readers=readers)
    account = Account(
        method=counts.method,
        delivered=counts.delivered,
        expected=counts.expected,
        distinct=counts.distinct,
        repeated=counts.repeated,
        missing=counts.missing,
        whole_epoch=counts.is_whole,
        sampled=counts.is_estimate,
        readers=[ReaderAccount(e.rank, e.worker, e.batches, e.rows, e.distinct) for e in counts.readers],
        first_pass=counts.is_first_pass,
        natural=counts.natural,
    )
    if counts.repeated and counts.repeated_examples:
        account.examples.append(f"repeated: {', '.join(counts.repeated_examples)}")
    if counts.missing and counts.missing_examples:
        account.examples.append(f"missing: {', '.join(counts.missing_examples)}")
    if isinstance(repeats, Same) and isinstance(losses, Same) and (counts.missing or counts.repeated):
        account.examples.append("that is no fault: padding, `drop_last` or the sampler's design accounts for it")
    return account
