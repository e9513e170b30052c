"""LA918: the ranks' epochs differ in length."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts import wording
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import ACCOUNTING, has_ranks, how_to_read_further
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.run import EpochEnded
from loadaudit.runtime.events.samples import UnevenAllowed


def _applies(loader: LoaderRecord) -> bool:
    return has_ranks(loader) and not loader.facts.dispatches and not loader.recording.of(UnevenAllowed)


def _batches(loader: LoaderRecord) -> dict[int, int]:
    return {each.rank: each.batches for each in accounts_of(loader).ranks if each.batches is not None}


def _must_be_even(loader: LoaderRecord) -> bool:
    """A command may stop all its ranks at one step."""
    runs_to_end = all(each.inner.loop.runs_to_end for each in accounts_of(loader).ranks if each.inner)
    has_loop = any(each.inner for each in accounts_of(loader).ranks)
    return not loader.recording.is_command or (has_loop and runs_to_end) or not loader.recording.probed.ran_to_its_end


def _concluded(loader: LoaderRecord) -> Outcome:
    accounts, batches = accounts_of(loader), _batches(loader)
    if not batches and all(each.is_endless for each in accounts.ranks):
        return Outcome(Status.PASSED, "no rank's epoch has an end")
    if len(batches) < len(accounts.ranks):
        why = "the length of some rank's epoch is not known"
        return Outcome(Status.UNDECIDED, "; ".join(filter(None, [why, how_to_read_further(loader)])))
    if len(set(batches.values())) > 1:
        return Outcome(
            Status.UNDECIDED, f"{wording.describe_batches(batches)}, but the script may stop them at one step"
        )
    return Outcome(Status.PASSED, wording.describe_batches(batches))


@check(
    "uneven-ranks",
    uses=ACCOUNTING,
    needs=[lambda loader: accounts_of(loader).why_ranks_are_unknown],
    applies=_applies,
    concludes=_concluded,
)
@each_loader
def uneven_ranks(loader: LoaderRecord) -> Iterator[Observation]:
    if not _applies(loader) or not (batches := _batches(loader)):
        return
    # A rank that has run dry shows it, even if the others were not read to their end.
    unfinished = [each for each in accounts_of(loader).ranks if each.rank not in batches]
    further = [ended.batches for each in unfinished for ended in each.of(EpochEnded)[:1]]
    further += [each.epoch.received.batches for each in unfinished if not each.of(EpochEnded)]
    counts = {*batches.values(), *(each for each in further if each > min(batches.values()))}
    if len(counts) > 1 and _must_be_even(loader):
        more = f", and at least {min(further):,} on the others" if further else ""
        yield Observation(wording.UNEVEN, loader.made, [wording.describe_batches(batches) + more], subject="ranks")
