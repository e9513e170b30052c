"""The evidence that several checks need. Each function returns why a loader's recording lacks it, or None."""

from __future__ import annotations

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Evidence
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.dry_run import DryRunEnded
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import ChecksRan, DrawnOn, EpochEnded, TracerLost
from loadaudit.runtime.events.samples import IterationStarted, ReaderStarted
from loadaudit.runtime.plan import LEDGER, Pass, Task

ENDED_EARLY = "the run ended early"
ACCOUNTING = (LEDGER, "Readers", "Parallelism", "Ranks", Pass.DRAW_ON, Task.SAMPLER, Task.ONE_READER, Task.FIXED_SEED)
"""What a run does for the account of its samples."""
SPLITS = (*ACCOUNTING, "Contents", "Losses", "Datasets", Task.SURVEY, Task.TRIAL)
"""What it does to compare evaluation with training."""


def watched(loader: LoaderRecord) -> str | None:
    """The probes have watched batches of this loader, in its workers too."""
    if not (ran := loader.of(ChecksRan)):
        return ENDED_EARLY
    if not any(each.batches for each in ran):
        return "the loader gave no batch"
    reached = {each.reader.inner for each in loader.of(ReaderStarted) if each.reader.worker is not None}
    first = next((each for each in loader.of(IterationStarted) if each.workers), None)
    return "the probes did not reach its workers" if first and first.reader.inner not in reached else None


def live_tracer(loader: LoaderRecord) -> str | None:
    if loader.recording.of(TracerLost):
        return "other code, such as a debugger or coverage, took over the tracing"
    return None


def whole_run(loader: LoaderRecord) -> str | None:
    return None if loader.recording.probed.ran_to_its_end else ENDED_EARLY


def breaks_and_errors(loader: LoaderRecord) -> str | None:
    if loader.recording.is_command:
        return "breaking out of the loop is tested only with FILE.py:NAME"
    if not loader.started.can_repeat:
        return "repeated epochs and breaks, since the target can be read only once: name a factory instead"
    return None


def repeated_counts(loader: LoaderRecord) -> str | None:
    """Growth shows only over several counts."""
    moments = {(each.moment, each.tick, each.round) for each in loader.of(ResourceSnapshot)}
    return None if len(moments) >= 5 else "too few batches to see anything grow"


def checked_batches(loader: LoaderRecord) -> int:
    return max((each.batches for each in loader.of(ChecksRan)), default=0)


def second_epoch(loader: LoaderRecord) -> str | None:
    """Under the probes."""
    if any(each.reader.epoch > 1 for each in loader.of(ReaderStarted)):
        return None
    if not loader.recording.is_command:
        return None if len(loader.of(EpochEnded)) > 1 else "a second epoch, since the target can be read only once"
    consumers = loader.recording.probed.consumers
    if any(each.moment == "epoch" and each.pid in consumers for each in loader.of(ResourceSnapshot)):
        return None
    return f"no second epoch began in the {counted(checked_batches(loader), 'batch')} that were checked"


def dry_run(task: Task, doing: str) -> Evidence:
    def has_answered(loader: LoaderRecord) -> str | None:
        answers = [each for each in loader.of(DryRunEnded) if each.task is task]
        if not answers:
            return whole_run(loader) or f"{doing} was not possible"
        return next((f"{doing} failed: {each.failure}" for each in answers if each.failure), None)

    return has_answered


def over_checked_batches(loader: LoaderRecord) -> Outcome:
    epochs = sum(each.complete for each in loader.of(EpochEnded) if each.reader.rank == loader.started.reader.rank)
    if epochs > 1 and not loader.recording.is_command:
        return Outcome(Status.PASSED, f"over {counted(epochs, 'epoch')}")
    return Outcome(Status.PASSED, f"over {counted(checked_batches(loader), 'batch')}")


def how_to_read_further(loader: LoaderRecord) -> str:
    """Only where a bound of ours stopped a read that has an end."""
    accounts = accounts_of(loader)
    bounds = {each.bound for record in (accounts.alone, *accounts.ranks) for each in record.of(DrawnOn)}
    if accounts.alone.is_endless or accounts.alone.sampler.with_replacement:
        return ""
    unless = "" if loader.facts.length else "if it has an end, "
    if "seconds" in bounds:
        return f"{unless}raise --timeout to read further"
    return f"{unless}raise --batches to read further" if "batches" in bounds and loader.facts.length else ""


def has_workers(loader: LoaderRecord) -> bool:
    return any(each.workers for each in loader.of(IterationStarted)) or bool(loader.facts.workers)


def has_ranks(loader: LoaderRecord) -> bool:
    return loader.ranks_run is not None and loader.trains
