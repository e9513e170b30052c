"""What a report says about how its run ended."""

from __future__ import annotations

from loadaudit.auditor.report.model import NotChecked, Report
from loadaudit.auditor.verify.judges.crash import has_crashed
from loadaudit.auditor.verify.loaders import name_of
from loadaudit.auditor.verify.outcomes import listed
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.run import EpochCut, Exited, Finished, Raised, ReadUnasked, TargetFailed
from loadaudit.runtime.events.scan import ScanEnded

_ENDED_AT = {
    "measured": "The command was ended at {}, once that had been measured.",
    "checkpointed": "The command was killed at {}, as a preemption would kill it.",
    "untrained": (
        "The command was ended at {}, whose batches no backward pass had followed. If training comes later, raise "
        "--timeout, or name its loader with --loader."
    ),
    "not-named": "The command was ended at {}, since the loader that --loader names had long been idle.",
}


def explain_ending(recording: Recording, report: Report) -> None:
    run = recording.probed
    if recording.is_scan and recording.is_command and run.has(ScanEnded) and not run.own_fault:
        if run.exit_code or run.stalled_for:
            reason = "the command failed before it came to its training, so any loader that it makes later was not read"
            report.not_checked.append(NotChecked("loader", reason))
        return
    for run in (each for each in recording.runs if not (each.ran_to_its_end or each.is_guess or each.was_interrupted)):
        report.output = "" if run.of(Raised) and not recording.is_command else run.output.strip()[-3000:]
        report.failure = report.failure or _failure(run)
    if unasked := [name_of(each) for each in recording.loaders if each.of(ReadUnasked)]:
        report.messages.append(f"The command had not come to {listed(unasked)}, so loadaudit read that itself.")
    if recording.probed.was_cut:
        report.messages.append(_account_of_cut(recording))
        return
    for finished in recording.of(Finished)[:1] if recording.is_command else ():
        if finished.why in _ENDED_AT:
            is_audited = any(each.key == finished.reader.loader for each in recording.loaders)
            name = name_of(recording.loader_of(finished)) if is_audited else "another loader"
            report.messages.append(_ENDED_AT[finished.why].format(name))


def _account_of_cut(recording: Recording) -> str:
    run, cut = recording.probed, recording.of(EpochCut)[0]
    is_audited = any(each.key == cut.reader.loader for each in recording.loaders)
    name = name_of(recording.loader_of(cut)) if is_audited else "the loader that trains"
    text = f"The epoch of {name} was cut short, once that had been measured, to reach what follows it."
    if run.refusal:
        return f"{text} The command was then ended: {run.refusal}"
    if run.has(Finished) or not (run.exit_code or run.stalled_for):
        return text
    cause = next((each.failure for each in run.of(Exited) if each.failure), f"status {run.exit_code}")
    how = f"made no progress for {run.stalled_for:.0f} s" if run.stalled_for else f"failed ({cause})"
    return f"{text} The command then {how}, which may be the cut's doing."


def _failure(run: Run) -> str | None:
    if fault := run.own_fault:
        return f"loadaudit itself failed, and your loader is not to blame:\n{fault.error.text}"
    for failed in run.of(TargetFailed):
        return f"cannot load {failed.spec} as rank {failed.reader.rank}: {failed.text}"
    for raised in (each for each in run.of(Raised) if each.in_step):
        return f"the step raised:\n{raised.error.text}"
    if run.stalled_for:
        stalled = f"no progress outside the loader for {run.stalled_for:.0f} s; if that is only slow, raise --timeout"
        return None if run.ended_in_loader else stalled
    if has_crashed(run):
        return None
    if run.exit_code == 0:
        cause = next((each.failure for each in run.of(Exited) if each.failure), "it was killed, or called os._exit")
        return f"the script failed, though the command ended with status 0: {cause}"
    return f"the command ended with status {run.exit_code} before the measurement did"
