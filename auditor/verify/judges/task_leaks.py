from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.judges.growth import scenarios_missed, series_of
from loadaudit.auditor.verify.recording import Recording

_MANY = 16


@check("LA906", "thread-leak", remedy="in a `finally`, tell the thread to stop, unblock its queue, and join it")
def thread_leak(run: Recording) -> Iterator[Harm | Skipped]:
    """Threads grow in number with each epoch, break or error.

    It gives the line that started them. A steady set, such as a progress bar's monitor or a pool, is healthy.
    """
    return _leaks(run, "threads", "threads started here never end, and pile up with all that they hold")


@check("LA907", "process-leak", severity="error", remedy="stop and join it in a `finally`, and keep no old iterator")
def process_leak(run: Recording) -> Iterator[Harm | Skipped]:
    """Child processes grow in number with each epoch, break or error.

    It gives the line that started them. Persistent workers and the resource tracker are healthy.
    """
    return _leaks(run, "processes", "processes started here never end, and pile up")


def _leaks(run: Recording, field: str, message: str) -> Iterator[Harm | Skipped]:
    yield from scenarios_missed(run)
    for series in series_of(run, field):
        if series.keeps_growing and (series.moment != "tick" or series.counts[-1] >= _MANY):
            noun = f"pools of {field}" if series.group["kind"] == "pool" else field
            yield Harm(message, users_first(series.stack) or run.made_at(), [series.describe(run, f"live {noun}")])
