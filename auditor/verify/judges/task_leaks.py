from __future__ import annotations

import operator
from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    breaks_and_errors,
    live_tracer,
    repeated_counts,
    watched,
    whole_run,
)
from loadaudit.auditor.verify.judges.growth import series_of
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.plan import Pass

_MANY = 16
_NEEDS = (watched, live_tracer, whole_run, repeated_counts)


@check("thread-leak", uses=["Tasks", Pass.BREAKS], needs=_NEEDS, wants=[breaks_and_errors])
def thread_leak(recording: Recording) -> Iterator[Observation]:
    return _leaks(recording, "threads", "threads started here never end, and pile up with all that they hold")


@check("process-leak", uses=["Tasks", Pass.BREAKS], needs=_NEEDS, wants=[breaks_and_errors])
def process_leak(recording: Recording) -> Iterator[Observation]:
    return _leaks(recording, "processes", "processes started here never end, and pile up")


def _leaks(recording: Recording, field: str, message: str) -> Iterator[Observation]:
    for series in series_of(recording, operator.attrgetter(field)):
        if series.keeps_growing and (series.moment != "tick" or series.counts[-1] >= _MANY):
            noun = f"pools of {field}" if series.group.kind == "pool" else field
            yield Observation(
                message,
                users_first(series.group.stack),
                [series.describe(recording, f"live {noun}")],
                loader=series.snapshot.reader.loader,
                measure=series.measure(recording),
            )
