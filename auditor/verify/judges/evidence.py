"""The evidence that several checks need. Each function returns why a loader's recording lacks it, or nothing."""

from __future__ import annotations

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Evidence
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.dry_run import DryRunEnded
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import ChecksRan, EpochEnded, OwnFault, TracerLost
from loadaudit.runtime.events.samples import IterationStarted, ReaderStarted

ENDED_EARLY = "the run ended early"


def _own_fault(loader: LoaderRecord, *parts: str) -> str:
    faults = (each for run in loader.recording.runs for each in run.of(OwnFault) if each.part in parts)
    return next((f"loadaudit's own probe failed, which is not your fault: {e.error.last_line}" for e in faults), "")


def probe(name: str) -> Evidence:
    """The probe has watched batches of this loader, in its workers too."""

    def watched(loader: LoaderRecord) -> str:
        ran = [each for each in loader.of(ChecksRan) if name in each.probes]
        if not ran:
            return ENDED_EARLY
        if not any(each.batches for each in ran):
            return "the loader gave no batch"
        reached = {each.reader[:3] for each in loader.of(ReaderStarted) if each.reader.worker is not None}
        first = next((each for each in loader.of(IterationStarted) if each.workers), None)
        unreached = "the probes did not reach its workers" if first and first.reader[:3] not in reached else ""
        return _own_fault(loader, name, "hooks") or unreached

    return watched


def live_tracer(loader: LoaderRecord) -> str:
    lost = (
        "other code, such as a debugger or coverage, took over the tracing" if loader.recording.of(TracerLost) else ""
    )
    return lost or _own_fault(loader, "tracer")


def whole_run(loader: LoaderRecord) -> str:
    return "" if loader.recording.probed.ran_to_its_end else ENDED_EARLY


def any_batch(loader: LoaderRecord) -> str:
    return "" if any(run.batches for run in loader.recording.runs) else "the loader gave no batch"


def breaks_and_errors(loader: LoaderRecord) -> str:
    if loader.recording.is_command:
        return "early breaks and consumer errors, which only a factory can be put through"
    once = "repeated epochs and breaks, since the target can be read only once: name a factory instead"
    return "" if loader.started.can_repeat else once


def repeated_counts(loader: LoaderRecord) -> str:
    """Growth shows only over several counts."""
    moments = {(each.moment, each.tick, each.round) for each in loader.of(ResourceSnapshot)}
    return "" if len(moments) >= 5 else "too few batches to see anything grow"


def second_epoch(loader: LoaderRecord) -> str:
    """Under the probes."""
    if any(each.reader.epoch > 1 for each in loader.of(ReaderStarted)):
        return ""
    if not loader.recording.is_command:
        return "" if len(loader.of(EpochEnded)) > 1 else "a second epoch, since the target can be read only once"
    if any(
        each.moment == "epoch" and each.pid in loader.recording.probed.consumers for each in loader.of(ResourceSnapshot)
    ):
        return ""
    checked = max((each.batches for each in loader.of(ChecksRan)), default=0)
    return f"a second epoch, which did not begin in the {counted(checked, 'batch')} that were checked"


def surveyed(task: str, doing: str) -> Evidence:
    def has_answered(loader: LoaderRecord) -> str:
        answers = [each for each in loader.of(DryRunEnded) if each.task == task]
        failure = next((f"{doing} failed: {each.failure}" for each in answers if each.failure), "")
        return failure if answers else _own_fault(loader, "survey") or whole_run(loader) or f"{doing} was not possible"

    return has_answered


def has_workers(loader: LoaderRecord) -> bool:
    return any(each.workers for each in loader.of(IterationStarted)) or bool(loader.facts.workers)


def has_ranks(loader: LoaderRecord) -> bool:
    return loader.ranks_run is not None and loader.trains
