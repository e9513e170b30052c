"""Judge what the stages recorded, into a report."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Finding, NotChecked, Report
from loadaudit.auditor.verify.join import join
from loadaudit.auditor.verify.judges.check import Check, Harm, Skipped
from loadaudit.auditor.verify.judges.crash import has_crashed
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.auditor.verify.loaders import loaders_of
from loadaudit.auditor.verify.recording import Recording, Stage
from loadaudit.auditor.verify.sources import Sources

_NEED_NO_TRACER = ("hang", "crash", "lost-samples", "data-bound")
_NEED_THE_WHOLE_RUN = (
    "patch-leak", "global-state", "stream-leak", "thread-leak", "process-leak", "memory-growth", "duplicate-samples",
    "lost-samples", "repeated-randomness",
)  # fmt: skip


def judge(stages: list[Stage], report: Report, settings: SettingsFinder, timed: bool) -> None:
    files = {path for stage in stages for event in stage.of("files") for path in event["paths"]}
    files |= {event["path"] for event in stages[-1].of("ran")}
    run = Recording(stages, Sources(settings, files))
    run.loaders = report.loaders = loaders_of(run, report.target)
    harms: list[tuple[Check, Harm]] = []
    gaps = list(_gaps(run, timed))
    skipped = list(gaps)
    for check in CHECKS:
        for result in check.judge(run):
            if isinstance(result, Skipped):
                skipped += [NotChecked(check.name, result.reason)] if run.probed.ran_to_its_end else []
            else:
                harms.append((check, replace(result, places=result.places or run.made_at())))
    join(run, harms, report)

    report.findings = [finding for finding in report.findings if _is_wanted(finding, settings)]
    found = {finding.check for finding in report.findings if finding.measured}
    report.not_checked += [
        each for index, each in enumerate(skipped) if each not in skipped[:index] and each.check not in found
    ]
    unrun = {each.check for each in gaps} - found
    report.checks = [check.name for check in CHECKS if check.name not in unrun]
    report.files_checked = len(run.sources.user_files)
    _explain_ending(run, report)


def _is_wanted(finding: Finding, settings: SettingsFinder) -> bool:
    """A check's name selects, and ignores, what it confirms too."""
    path = os.path.abspath(finding.path)
    own = settings.for_file(path)
    check_code = next((check.code for check in CHECKS if check.name == finding.check), "")
    if not finding.measured:
        return own.reports(finding.code, path) and not own.excludes(path)
    selected = own.select is not None and check_code in own.select and finding.code not in own.ignore
    return (selected or own.reports(finding.code, path)) and check_code not in own.ignore


def _gaps(run: Recording, timed: bool) -> Iterator[NotChecked]:
    for stage in run.stages:
        yield from (NotChecked(each["check"], each["reason"]) for each in stage.of("skipped"))
    if run.of("untraced"):
        reason = "other code, such as a debugger or coverage, took over sys.settrace"
        yield from (NotChecked(check.name, reason) for check in CHECKS if check.name not in _NEED_NO_TRACER)
    if not run.probed.ran_to_its_end:
        yield from (NotChecked(name, "the run ended early") for name in _NEED_THE_WHOLE_RUN)
    explained = any(each["check"] == "data-bound" for stage in run.stages for each in stage.of("skipped"))
    if not any(loader.timing.speedup for loader in run.loaders) and not explained:
        missing = "no --replay" if run.is_command else "no --step"
        too_short = "the command ended before the replay pass: lower --batches" if run.is_command else "too few batches"
        yield NotChecked(
            "data-bound", missing if not timed else too_short if run.stages[0].ran_to_its_end else "the run ended early"
        )
    if any(len(loader.ranks) < loader.world_size > 1 for loader in run.loaders):
        yield NotChecked(
            "other-ranks", "they run elsewhere or read no loader; `loadaudit report` merges the nodes' reports"
        )


def _explain_ending(run: Recording, report: Report) -> None:
    stage = run.probed
    if any(not each.ran_to_its_end for each in run.stages):
        report.output = "" if stage.of("raised") and not run.is_command else stage.output.strip()[-3000:]
    if any(each["in_step"] for each in stage.of("raised")):
        report.failure = f"the step raised:\n{stage.of('raised')[0]['text']}"
    elif stage.stalled_for and not stage.ended_in_loader:
        report.failure = (
            f"no progress outside the loader for {stage.stalled_for:.0f} s; if that is only slow, raise --timeout"
        )
    elif not (stage.ran_to_its_end or stage.stalled_for or has_crashed(stage)):
        report.failure = f"the command ended with status {stage.exit_code} before the measurement did"
    if run.is_command and not any(each["mode"] == "log" for each in stage.of("timing")):
        report.messages.append(
            "The command ended during the checks, so the timing includes their cost. Lower --batches."
        )
