from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    live_tracer,
    watched,
)
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.origins import USER, Frame
from loadaudit.runtime.tracing.tracer import COUNTED_RUNS


@check("unraised-exception", uses=["Lines"], needs=[watched, live_tracer])
def unraised_exception(recording: Recording) -> Iterator[Observation]:
    for linted in recording.sources.user_findings("LA201"):
        path, line = linted.path, linted.diagnostic.start[0]
        if runs := recording.times_run(path, line, linted.diagnostic.end[0]):
            least = "at least " if max(runs.values()) >= COUNTED_RUNS else ""
            evidence = f"the line ran {least}{counted(runs.total(), 'time')} in {recording.where(runs)}"
            yield Observation(linted.finding.message, [Frame(path, line, "", USER)], [evidence], only_confirms=True)
