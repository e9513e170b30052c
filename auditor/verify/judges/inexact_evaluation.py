"""LA930: an evaluation leaves samples out, or counts some twice."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger.answers import Counts, Different, Same, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts import wording
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.contents import splits
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import SPLITS, how_to_read_further, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import DatasetDescribed
from loadaudit.runtime.events.run import DrawnOn, EpochEnded
from loadaudit.runtime.events.samples import Source


def _is_capped(loader: LoaderRecord) -> bool:
    """The program's own loop has stopped short of the end in two passes. One may be a sanity check."""
    record = accounts_of(loader).alone
    has_ended = any(each.complete for each in record.of(EpochEnded))
    return not has_ended and not record.of(DrawnOn) and len(record.epochs) > 1


def _may_give_one_reader_more(loader: LoaderRecord) -> bool:
    """The workers of a stream deliver all that its length promises."""
    accounts = accounts_of(loader)
    counts, lengths = accounts.losses.counts, [each.length for each in loader.of(DatasetDescribed)]
    return not accounts.alone.is_indexed and counts is not None and counts.delivered in lengths


def _dropped(loader: LoaderRecord) -> tuple[int, int] | None:
    """How many samples are left out, and of how many."""
    accounts = accounts_of(loader)
    counts, record = accounts.losses.counts, accounts.alone
    if isinstance(accounts.losses, Unknown) or counts is None or counts.is_random_subset or _is_capped(loader):
        return None
    if _may_give_one_reader_more(loader):
        return None
    if counts.missing and counts.expected and not counts.is_estimate and not _are_repacked(counts):
        return counts.missing, counts.expected
    # A stream's one reader is its own reference, but what `drop_last` takes never reaches a batch.
    alone, given = record.read_apart(Source.ONE_READER), record.epoch.selection
    again = record.read_apart(Source.ONE_READER, 1)
    is_fixed = alone and again and alone.is_whole and alone.rows == again.rows and record.readers == 1
    if alone and is_fixed and not accounts.across_ranks and given.is_whole and record.epoch.takes_every_batch:
        return (alone.rows - given.rows, alone.rows) if 0 < alone.rows - given.rows < given.widest_batch else None
    return None


def _are_repacked(counts: Counts) -> bool:
    """Each reader of a packed stream has a remainder."""
    return counts.method == "token spans" and (counts.missing or 0) <= len(counts.readers)


def _concluded(loader: LoaderRecord) -> Outcome:
    losses = accounts_of(loader).losses
    if why := splits.unread(loader):
        return Outcome(Status.UNDECIDED, why)
    if _is_capped(loader) or loader.facts.draws or (isinstance(losses, Same) and losses.counts.is_random_subset):
        return Outcome(Status.PASSED, "the program itself limits how much of it is scored")
    if isinstance(losses, Unknown):
        return wording.undecided(losses, how_to_read_further(loader))
    if isinstance(losses, Different) and losses.counts.is_estimate and not _may_give_one_reader_more(loader):
        return Outcome(Status.UNDECIDED, wording.describe_losses(losses, "no batch"))
    return Outcome(
        Status.PASSED, f"each of {counted(losses.counts.expected or losses.counts.delivered, 'sample')} is scored"
    )


@check("inexact-evaluation", uses=SPLITS, needs=[whole_run], applies=splits.holds_out, concludes=_concluded)
@each_loader
def inexact_evaluation(loader: LoaderRecord) -> Iterator[Observation]:
    if not splits.holds_out(loader):
        return
    across = accounts_of(loader).across_ranks
    if dropped := _dropped(loader):
        summary = f"{dropped[0]:,} of {counted(dropped[1], 'sample')} are never scored"
        message = "evaluation leaves samples out, so its score depends on the batch size and the number of ranks"
        yield Observation(message, loader.made, [summary], splits.severity_for(loader), summary=summary)
    elif (
        across
        and isinstance(across.losses, Same)
        and isinstance(across.repeats, Same)
        and (counts := across.repeats.counts).repeated
        and counts.is_whole
    ):
        summary = f"the ranks get {counts.delivered:,} rows for {counted(counts.delivered - counts.repeated, 'sample')}"
        message = "evaluation is padded so that the ranks get equal shares, and a metric may count the repeats"
        remedy = "drop the repeats before the metric, as `gather_for_metrics` does, or evaluate on one rank"
        yield Observation(message, loader.made, [summary], "note", remedy, subject="padding", summary=summary)
