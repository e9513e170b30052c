"""Run a scan to its end, starting it again past each sample that kills or stalls the process."""

from __future__ import annotations

from collections.abc import Callable

from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.run import OwnFault
from loadaudit.runtime.events.scan import ScanEnded, ScanEnding, Scanned, ScanStarted, Where
from loadaudit.runtime.plan import Plan

_MAX_RESTARTS = 20


def run_scan(plan: Plan, supervise: Callable[[Plan], Run]) -> Run:
    """The last run, with the scans of the earlier ones among its events."""
    kept: list[Event] = []
    resume_at: dict[str, int | None] = {}
    for restart in range(_MAX_RESTARTS + 1):
        run = supervise(plan._replace(scan_from=resume_at))
        ended = {each.reader[:2] for each in run.of(ScanEnded)}
        unfinished = next((each for each in run.of(ScanStarted) if each.reader[:2] not in ended), None)
        if unfinished is None or run.was_interrupted or run.has(OwnFault):
            break
        position = unfinished.first + run.batches - unfinished.counted_before
        what = f"no answer in {plan.timeout:.0f} s" if run.stalled_for else "the process died"
        kept.append(Scanned("dies", what, samples=[Where(position, "")], reader=unfinished.reader))
        resume_at |= dict.fromkeys(loader for loader, _ in ended)
        resume_at[unfinished.reader.loader] = position + 1
        if unfinished.is_stream or restart == _MAX_RESTARTS:
            kept.append(ScanEnded(ScanEnding.ERROR, position + 1, reader=unfinished.reader))
            resume_at[unfinished.reader.loader] = None
        if restart < _MAX_RESTARTS:
            kept += [*run.of(ScanStarted), *run.of(Scanned), *run.of(ScanEnded)]
    return run.with_events([*kept, *run.events])
