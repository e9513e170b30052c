from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.recording import Recording, frames


@check(
    "LA913",
    "unpicklable",
    remedy="use a module-level function, or leave it out in `__getstate__` and make it again in the worker",
)
def unpicklable(run: Recording) -> Iterator[Harm | Skipped]:
    """Spawned workers could not start, as on macOS, on Windows, and on Linux from Python 3.14.

    It names the attribute that cannot be pickled, and says whether dill could send it. It is tried as multiprocessing
    would, so shared values and queues pass. A loader with an explicit fork context is not tried.
    """
    for event in run.of("unpicklable"):
        yield Harm(
            f"`{event['holder']}` cannot be pickled, so spawned workers cannot start (macOS, Windows, Python 3.14)",
            users_first([*frames(event["lines"]), *frames(event["made"])]) or run.made_at(event),
            [f"{event['holder']}: {event['error']}", event["dill"]],
            subject=event["holder"],
            related=[(frame, "the loader is made here") for frame in frames(event["made"])[:1]],
        )
