"""Two ways in which workers cost more than they need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.judges.evidence import has_workers, probe
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import NativeThreads, OversizedView, ResourceSnapshot


def _threads_read(loader: LoaderRecord) -> str:
    return "" if any(each.private_mb for each in loader.of(ResourceSnapshot)) else "it reads /proc, which is not here"


@check(
    "LA924",
    "thread-oversubscription",
    severity="note",
    remedy="limit the library to one thread in `worker_init_fn`, as with `threadpoolctl` or `cv2.setNumThreads(1)`",
    needs=[probe("NativePools"), _threads_read],
    applies=has_workers,
)
def thread_oversubscription(recording: Recording) -> Iterator[Observation]:
    """Native thread pools in the workers exceed the cores.

    Cores are counted by the affinity mask and the container's quota, and shared between the ranks of a machine. A pool
    that does no work is healthy.
    """
    by_loader: dict[object, list[NativeThreads]] = defaultdict(list)
    for event in recording.of(NativeThreads):
        by_loader[event.reader[:3]].append(event)
    for events in by_loader.values():
        workers, pool = events[0].reader.workers, max(each.busy for each in events)
        if pool and workers * (pool + 1) > recording.cores:
            evidence = f"{counted(workers, 'worker')} keep {pool + 1} threads busy each, on {recording.cores:g} cores"
            message = "a native library runs its own thread pool in every worker, and they compete for the cores"
            yield Observation(message, recording.made_at(events[0]), [evidence])


@check(
    "LA925",
    "oversized-storage",
    severity="note",
    remedy="return `view.clone()` instead",
    needs=[probe("Storages")],
    applies=has_workers,
)
def oversized_storage(recording: Recording) -> Iterator[Observation]:
    """A tensor in a batch is a view, and sends many times its size through shared memory.

    Views of a storage that is shared already, or that the dataset keeps, are healthy.
    """
    for event in recording.of(OversizedView):
        yield Observation(
            "a small view is returned, and all the storage behind it is copied to shared memory with each batch",
            users_first([*event.made_by, *recording.made_at(event)]),
            [f"a view of {event.used:,} bytes sends {event.size:,}"],
        )
