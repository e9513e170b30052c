"""Two ways in which workers cost more than they need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import has_workers, watched
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import NativeThreads, OversizedView, ResourceSnapshot


def _threads_read(loader: LoaderRecord) -> str | None:
    return None if any(each.private_mb for each in loader.of(ResourceSnapshot)) else "it reads /proc, which is not here"


@check("thread-oversubscription", uses=["NativePools", "Memory"], needs=[watched, _threads_read], applies=has_workers)
def thread_oversubscription(recording: Recording) -> Iterator[Observation]:
    by_loader: dict[object, list[NativeThreads]] = defaultdict(list)
    for event in recording.of(NativeThreads):
        by_loader[event.reader.inner].append(event)
    for events in by_loader.values():
        workers, pool = events[0].reader.workers, max(each.busy for each in events)
        if pool and workers * (pool + 1) > recording.cores:
            evidence = f"{counted(workers, 'worker')} keep {pool + 1} threads busy each, on {recording.cores:g} cores"
            message = "a native library runs its own thread pool in every worker, and they compete for the cores"
            yield Observation(message, recording.made_at(events[0]), [evidence], loader=events[0].reader.loader)


@check(
    "oversized-storage",
    uses=["Storages"],
    needs=[
        watched,
    ],
    applies=has_workers,
)
def oversized_storage(recording: Recording) -> Iterator[Observation]:
    for event in recording.of(OversizedView):
        yield Observation(
            "a small view is returned, and all the storage behind it is copied to shared memory with each batch",
            users_first([*event.made_by, *recording.made_at(event)]),
            [f"a view of {event.used:,} bytes sends {event.size:,}"],
            loader=event.reader.loader,
        )
