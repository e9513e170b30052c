from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    live_tracer,
    watched,
)
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.resources import (
    DrainedStreamRead,
    OffsetMoved,
)
from loadaudit.runtime.origins import Stack, users_of

_FETCHING = ("__getitem__", "__iter__", "__next__")


def _first_caller(stack: Stack) -> Stack:
    """The line that asked for the sample."""
    fetches = [index for index, frame in enumerate(stack) if frame.function in _FETCHING]
    return users_of(stack[fetches[-1] + 1 :])[:1] if fetches else ()


@check("shared-handle", uses=["SharedHandles", "Streams"], needs=[watched, live_tracer])
def shared_handle(recording: Recording) -> Iterator[Observation]:
    moved = [each for each in recording.of(OffsetMoved) if each.reader.workers > 1]
    for holder in dict.fromkeys(each.holder for each in moved):
        event = max((each for each in moved if each.holder == holder), key=lambda each: each.offsets)
        evidence = (
            f"{event.reader.workers} workers inherit {holder} ({shown_data(event.file or '?')}), "
            f"and moved its one offset to {event.offsets - 1} other places"
        )
        places = users_first(event.stack) or recording.made_at(event)
        # The first read, in the main process, is what opens a handle that was meant to be opened in each worker.
        is_lazy = any(frame.function in _FETCHING for frame in event.stack)
        yield Observation(
            "all workers read through this one handle, so they get each other's bytes",
            places,
            [evidence],
            remedy="open it anew in each process, or read no sample before the workers start" if is_lazy else None,
            related=[(frame, "this read opens it before the fork") for frame in _first_caller(event.stack)],
            loader=event.reader.loader,
        )
    for read in recording.of(DrainedStreamRead):
        evidence = f"a stream was already drained or closed when it was read, {counted(read.count, 'time')}"
        related = [(read.stack[0], "it is read here")]
        yield Observation(
            "two readers share one stream",
            read.forks,
            [evidence],
            only_confirms=True,
            related=related,
            loader=read.reader.loader,
        )
