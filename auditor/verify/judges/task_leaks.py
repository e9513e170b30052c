from __future__ import annotations

import operator
from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.judges.evidence import (
    breaks_and_errors,
    live_tracer,
    probe,
    repeated_counts,
    whole_run,
)
from loadaudit.auditor.verify.judges.growth import series_of
from loadaudit.auditor.verify.recording import Recording

_MANY = 16
_NEEDS = (probe("Tasks"), live_tracer, whole_run, repeated_counts)


@check(
    "LA906",
    "thread-leak",
    remedy="in a `finally`, tell the thread to stop, unblock its queue, and join it",
    needs=_NEEDS,
    wants=[breaks_and_errors],
)
def thread_leak(recording: Recording) -> Iterator[Observation]:
    """Threads grow in number with each epoch, break or error.

    It gives the line that started them. A steady set, such as a progress bar's monitor or a pool, is healthy.
    """
    return _leaks(recording, "threads", "threads started here never end, and pile up with all that they hold")


@check(
    "LA907",
    "process-leak",
    severity="error",
    remedy="stop and join it in a `finally`, and keep no old iterator",
    needs=_NEEDS,
    wants=[breaks_and_errors],
)
def process_leak(recording: Recording) -> Iterator[Observation]:
    """Child processes grow in number with each epoch, break or error.

    It gives the line that started them. Persistent workers and the resource tracker are healthy.
    """
    return _leaks(recording, "processes", "processes started here never end, and pile up")


def _leaks(recording: Recording, field: str, message: str) -> Iterator[Observation]:
    for series in series_of(recording, operator.attrgetter(field)):
        if series.keeps_growing and (series.moment != "tick" or series.counts[-1] >= _MANY):
            noun = f"pools of {field}" if series.group.kind == "pool" else field
            yield Observation(message, users_first(series.group.stack), [series.describe(recording, f"live {noun}")])
