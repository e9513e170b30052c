from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger import faults
from loadaudit.auditor.verify.accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import has_ranks
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.run import EpochEnded
from loadaudit.runtime.events.samples import UnevenAllowed


def _batches(loader: LoaderRecord) -> dict[int, int]:
    return {each.rank: each.share.batches for each in accounts_of(loader).ranks if each.share.batches is not None}


def _must_be_even(loader: LoaderRecord) -> bool:
    """A command may stop all its ranks at one step."""
    ranks = accounts_of(loader).ranks
    runs_to_end = all(each.inner and each.inner.loop.runs_to_end for each in ranks)
    return not loader.recording.is_command or runs_to_end or not loader.recording.probed.ran_to_its_end


def _counted(loader: LoaderRecord) -> str:
    accounts, batches = accounts_of(loader), _batches(loader)
    if reason := accounts.why_no_balance:
        return reason
    if all(each.share.resamples and each.share.batches is None for each in accounts.ranks):
        return ""  # No rank's epoch ends.
    if len(batches) < len(accounts.ranks):
        return "the length of some rank's epoch is not known; raise --batches"
    is_open = len(set(batches.values())) > 1 and not _must_be_even(loader)
    return f"{faults.describe_batches(batches)}, but the script may stop them at one step" if is_open else ""


@check(
    "LA918",
    "uneven-ranks",
    severity="error",
    remedy=faults.UNEVEN_REMEDY,
    needs=[_counted],
    applies=lambda loader: has_ranks(loader) and not loader.facts.dispatches and not loader.recording.of(UnevenAllowed),
)
def uneven_ranks(recording: Recording) -> Iterator[Observation]:
    """Ranks yield different numbers of batches, which hangs DistributedDataParallel.

    A command that uses `Join`, or that can leave its loop at a fixed step, is healthy, and so is evaluation.
    """
    for loader in filter(uneven_ranks.applies, recording.loaders):
        batches, ranks = _batches(loader), accounts_of(loader).ranks
        # A rank that has run dry shows it, even if the others were not read to their end.
        further = [e.batches for each in ranks for e in each.of(EpochEnded)[:1] if each.rank not in batches]
        counts = {*batches.values(), *(each for each in further if batches and each > min(batches.values()))}
        if len(counts) > 1 and _must_be_even(loader):
            more = f", and over {min(further) - 1:,} on the others" if further else ""
            yield Observation(faults.UNEVEN, loader.made, [faults.describe_batches(batches) + more], subject="ranks")
