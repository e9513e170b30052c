from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.report.phrases import timing_summary
from loadaudit.auditor.verify.advice import MOSTLY_COPYING
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import ENDED_EARLY
from loadaudit.auditor.verify.loaders import summary_of
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.stage_times import copy_share
from loadaudit.runtime.events.timing import ReplayImpossible


def _replayed(loader: LoaderRecord) -> str | None:
    recording, timing = loader.recording, summary_of(loader).timing
    if not recording.replays:
        return "needs --replay" if recording.is_command else "needs --step"
    if timing.verdict:
        return "the timing is inconclusive" if timing.verdict == "inconclusive" else None
    for refusal in loader.of(ReplayImpossible, recording.timed):
        return refusal.reason
    too_short = (
        "the command ended before it had been timed: lower --batches" if recording.is_command else "too few batches"
    )
    return too_short if recording.timed.ran_to_its_end else ENDED_EARLY


def _concluded(loader: LoaderRecord) -> Outcome:
    return Outcome(
        Status.PASSED, f"a perfect loader would make it at most {summary_of(loader).timing.speedup:.2f}x faster"
    )


def _applies(loader: LoaderRecord) -> bool:
    """A rehearsal times nothing, since replay would change what its checkpoint holds."""
    return loader.leads and not loader.recording.is_rehearsal


@check("data-bound", needs=[_replayed], applies=_applies, concludes=_concluded)
def data_bound(recording: Recording) -> Iterator[Observation]:
    for loader in (each for each in recording.loaders if each.leads):
        summary = summary_of(loader)
        if summary.timing.verdict == "input-bound":
            gain = summary.timing.speedup
            message = f"the step waits for data: with a perfect loader it would be {gain:.1f} times faster"
            if copy_share(loader) >= MOSTLY_COPYING:
                message = f"the step waits for the copy to the device: without that it would be {gain:.1f} times faster"
            place = users_first(loader.made)[0]._replace(function="")
            yield Observation(
                message, [place], [timing_summary(summary)], remedy=summary.next_step or None, loader=loader.key
            )
