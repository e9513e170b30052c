from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    live_tracer,
    watched,
)
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.code import ThreadWrote


@check("worker-info-race", uses=["WorkerIdentity"], needs=[watched, live_tracer])
def worker_info_race(recording: Recording) -> Iterator[Observation]:
    writers: dict[object, list[ThreadWrote]] = defaultdict(list)
    for event in recording.of(ThreadWrote):
        writers[event.pid, event.round, event.what].append(event)
    for events in writers.values():
        threads, is_identity = {each.thread for each in events}, events[0].what == "identity"
        if len(threads) > 1 or not is_identity:
            evidence = (
                f"{counted(len(threads), 'thread')} of one process wrote {'_worker_info' if is_identity else 'a seed'}"
            )
            places = [
                *(frame for each in events for frame in each.stack[:1]),
                *events[0].stack[1:],
            ]
            message = "threads overwrite each other's worker identity, so several read the same shard"
            yield Observation(
                message,
                places or recording.made_at(),
                [evidence],
                only_confirms=not is_identity,
                loader=events[0].reader.loader,
            )
