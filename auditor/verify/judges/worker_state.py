"""State on the wrong side of the fork."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.judges.evidence import has_workers, live_tracer, probe, surveyed
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.events.dry_run import StoredSampleChanged
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.events.state import CacheFilled

_FEWEST_ENTRIES = 8


def _is_map_style(loader: LoaderRecord) -> bool:
    return any(not each.is_stream for each in loader.of(IterationStarted))


def _keeps_workers(loader: LoaderRecord) -> bool:
    return any(each.persistent for each in loader.of(IterationStarted))


def _epochs_compared(loader: LoaderRecord) -> str:
    is_seen = any(each.reader.epoch > 1 for each in loader.of(IterationStarted))
    return "" if is_seen else "no second epoch began during the run"


@check(
    "LA921",
    "mutated-samples",
    severity="error",
    remedy="copy the stored sample before you change it",
    needs=[surveyed("mutation", "fetching a sample three times")],
    applies=_is_map_style,
)
def mutated_samples(recording: Recording) -> Iterator[Observation]:
    """Fetching changes the stored samples, so they drift from epoch to epoch.

    It names the attribute and the line that writes to it. Caches that fill and counters are healthy. Where the workers
    end with each epoch, and their edits with them, it is a note.
    """
    for event in recording.of(StoredSampleChanged):
        started = next(each for each in recording.of(IterationStarted) if each.reader[:3] == event.reader[:3])
        is_masked = started.workers and not started.persistent
        masked = "; it is hidden only because the workers end with each epoch" if is_masked else ""
        yield Observation(
            f"fetching a sample changes `{event.holder}` in place, so it drifts with each epoch",
            users_first([*event.lines, *started.made]),
            [f"index {event.index} was fetched three times, and gave three different samples{masked}"],
            severity="note" if is_masked else None,
            subject=event.holder,
        )


@check(
    "LA922",
    "stale-worker-state",
    severity="error",
    remedy="keep the value in shared memory, as a `multiprocessing.Value`, or do without `persistent_workers`",
    needs=[probe("State"), live_tracer, _epochs_compared],
    applies=_keeps_workers,
)
def stale_worker_state(recording: Recording) -> Iterator[Observation]:
    """The main process changed the dataset between epochs, and persistent workers never saw it.

    It names the attribute. Shared memory is healthy, and so are attributes that the workers never read or that they
    advance by themselves.
    """
    for loader in recording.loaders:
        kept = {each.reader[:3] for each in loader.of(IterationStarted) if each.persistent}
        for change in (each for each in changes_that_workers_read(loader) if each.reader[:3] in kept):
            path = change.attribute.path
            yield Observation(
                f"`{path}` changes in the main process, but persistent workers keep the value that they started with",
                users_first([*change.attribute.lines[:1], *recording.made_at(change)]),
                [f"{path} went from {change.before} to {change.after} before epoch {change.reader.epoch}"],
                subject=path,
            )


@check(
    "LA923",
    "lost-worker-state",
    severity="note",
    remedy="fill it before the workers start, keep it on disk or in shared memory, or keep the workers",
    needs=[probe("State"), live_tracer],
    applies=lambda loader: has_workers(loader) and not _keeps_workers(loader),
)
def lost_worker_state(recording: Recording) -> Iterator[Observation]:
    """A cache fills in workers that end with the epoch, so it never hits.

    It names the attribute. Handles that are opened at first use are healthy, and so is a cache that hits in an epoch.
    """
    passing = {each.reader[:3] for each in recording.of(IterationStarted) if each.workers and not each.persistent}
    for event in (each for each in recording.of(CacheFilled) if each.reader[:3] in passing):
        if event.entries >= max(_FEWEST_ENTRIES, 0.95 * event.samples):
            path = event.attribute.path
            yield Observation(
                f"`{path}` fills in each worker, and is thrown away with it before any entry is used again",
                users_first([*event.attribute.lines[:1], *recording.made_at(event)]),
                [f"worker 0 added {counted(event.entries, 'entry')} for {counted(event.samples, 'sample')}"],
                subject=path,
            )
