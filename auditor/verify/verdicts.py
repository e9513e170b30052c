"""Judge what the stages recorded, into a report."""

from __future__ import annotations

import os
from dataclasses import replace

from loadaudit.auditor.config.catalogue import static_entries
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Finding, NotChecked, Report
from loadaudit.auditor.system.machine import usable_cores
from loadaudit.auditor.verify.coverage import coverage_of, unaudited
from loadaudit.auditor.verify.endings import explain_ending
from loadaudit.auditor.verify.join import join
from loadaudit.auditor.verify.judges.bad_samples import bad_samples
from loadaudit.auditor.verify.judges.check import Check, Observation
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.auditor.verify.loaders import summary_of
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.sources import Sources
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.run import UserFiles


def recording_of(runs: list[Run], settings: SettingsFinder, target: str, replays: bool) -> Recording:
    files = {path for run in runs for event in run.of(UserFiles) for path in event.paths}
    files |= {event.path for run in runs for event in run.of(LineRan)}
    return Recording(runs, Sources(settings, files), target, replays, usable_cores())


def judge(recording: Recording, report: Report, settings: SettingsFinder) -> None:
    summaries = sorted(
        map(summary_of, recording.loaders), key=lambda e: (not e.training, e.timing.speedup is None, -e.batches)
    )
    report.loaders = summaries
    checks = [bad_samples] if recording.is_scan else CHECKS
    observations = [
        (check, _placed(observation, recording)) for check in checks for observation in check.judge(recording)
    ]
    coverage = {check.name: coverage_of(check, recording) for check in checks}
    join(recording, observations, {name for name, each in coverage.items() if each.is_whole}, report)
    found = {finding.check for finding in report.findings if finding.measured}
    report.findings = [finding for finding in report.findings if _is_wanted(finding, settings)]
    for check in checks:
        if coverage[check.name].decided or check.name in found:
            report.checks.append(check.name)
        if (recording.is_scan or check.name not in found) and _is_selected(check, settings):
            report.not_checked += [NotChecked(check.name, reason) for reason in coverage[check.name].gaps]
    if recording.is_scan:
        report.findings = [finding for finding in report.findings if finding.measured]
    else:
        report.not_checked += unaudited(recording)
    report.files_checked = len(recording.sources.user_files)
    explain_ending(recording, report)


def _placed(observation: Observation, recording: Recording) -> Observation:
    return observation if observation.places else replace(observation, places=recording.made_at())


def _is_selected(check: Check, settings: SettingsFinder) -> bool:
    own = settings.for_folder(os.getcwd())
    codes = {check.code, *(code for code, entry in static_entries().items() if entry.check == check.name)}
    return check.code not in own.ignore and (own.select is None or not codes.isdisjoint(own.select))


def _is_wanted(finding: Finding, settings: SettingsFinder) -> bool:
    """A check's name selects, and ignores, what it confirms too."""
    path = os.path.abspath(finding.path)
    own = settings.for_file(path)
    check_code = next((check.code for check in CHECKS if check.name == finding.check), "")
    if not finding.measured:
        return own.reports(finding.code, path) and not own.excludes(path)
    selected = own.select is not None and check_code in own.select and finding.code not in own.ignore
    return (selected or own.reports(finding.code, path)) and check_code not in own.ignore
