"""State on the wrong side of the fork."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import dry_run, has_workers, live_tracer, watched
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.events.dry_run import StoredSampleChanged
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.events.state import CacheFilled
from loadaudit.runtime.plan import Task

_FEWEST_ENTRIES = 8


def _is_map_style(loader: LoaderRecord) -> bool:
    return any(not each.is_stream for each in loader.of(IterationStarted))


def _keeps_workers(loader: LoaderRecord) -> bool:
    return any(each.persistent for each in loader.of(IterationStarted))


def _epochs_compared(loader: LoaderRecord) -> str | None:
    is_seen = any(each.reader.epoch > 1 for each in loader.of(IterationStarted))
    return None if is_seen else "no second epoch began during the run"


@check(
    "mutated-samples",
    uses=[Task.MUTATION],
    needs=[dry_run(Task.MUTATION, "fetching a sample three times")],
    applies=_is_map_style,
)
def mutated_samples(recording: Recording) -> Iterator[Observation]:
    for event in recording.of(StoredSampleChanged):
        started = next(each for each in recording.of(IterationStarted) if each.reader.inner == event.reader.inner)
        is_masked = started.workers and not started.persistent
        masked = "; it is hidden only because the workers end with each epoch" if is_masked else ""
        yield Observation(
            f"fetching a sample changes `{event.holder}` in place, so it drifts with each epoch",
            users_first([*event.lines, *started.made]),
            [f"index {event.index} was fetched three times, and gave three different samples{masked}"],
            severity="note" if is_masked else None,
            subject=event.holder,
            loader=event.reader.loader,
        )


@check(
    "stale-worker-state",
    uses=["State"],
    needs=[watched, live_tracer, _epochs_compared],
    applies=_keeps_workers,
    concludes=lambda loader: Outcome(Status.PASSED, "its persistent workers missed no change between epochs"),
)
def stale_worker_state(recording: Recording) -> Iterator[Observation]:
    for loader in recording.loaders:
        kept = {each.reader.inner for each in loader.of(IterationStarted) if each.persistent}
        for change in (each for each in changes_that_workers_read(loader) if each.reader.inner in kept):
            path = change.attribute.path
            yield Observation(
                f"`{path}` changes in the main process, but persistent workers keep the value that they started with",
                users_first([*change.attribute.lines[:1], *recording.made_at(change)]),
                [f"{path} went from {change.before} to {change.after} before epoch {change.reader.epoch}"],
                subject=path,
                loader=loader.key,
            )


@check(
    "lost-worker-state",
    uses=["State"],
    needs=[watched, live_tracer],
    applies=lambda loader: has_workers(loader) and not _keeps_workers(loader),
)
def lost_worker_state(recording: Recording) -> Iterator[Observation]:
    passing = {each.reader.inner for each in recording.of(IterationStarted) if each.workers and not each.persistent}
    for event in (each for each in recording.of(CacheFilled) if each.reader.inner in passing):
        if event.entries >= max(_FEWEST_ENTRIES, 0.95 * event.samples):
            path = event.attribute.path
            yield Observation(
                f"`{path}` fills in each worker, and is thrown away with it before any entry is used again",
                users_first([*event.attribute.lines[:1], *recording.made_at(event)]),
                [f"worker 0 added {counted(event.entries, 'entry')} for {counted(event.samples, 'sample')}"],
                subject=path,
                loader=event.reader.loader,
            )
