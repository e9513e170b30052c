"""Judge what the runs recorded, into a report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from loadaudit.auditor.catalogue.entries import static_entries
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import SEVERITIES, Finding, Loader, Outcome, Report, Status
from loadaudit.auditor.system.machine import usable_cores
from loadaudit.auditor.verify.endings import explain_ending
from loadaudit.auditor.verify.faults import Faults
from loadaudit.auditor.verify.join import Measured, join
from loadaudit.auditor.verify.judges.check import Check, Observation
from loadaudit.auditor.verify.judges.registry import CHECKS, SCAN_CHECKS
from loadaudit.auditor.verify.loader_contents import add_contents
from loadaudit.auditor.verify.loader_samples import add_samples
from loadaudit.auditor.verify.loaders import name_of, summary_of
from loadaudit.auditor.verify.matching import ALSO_CONFIRMS
from loadaudit.auditor.verify.outcomes import Coverage, coverage_of, gaps_of, unaudited, was_decided
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.sources import Sources
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.run import UserFiles
from loadaudit.runtime.plan import Pass


def recording_of(runs: list[Run], settings: SettingsFinder, target: str, replays: bool) -> Recording:
    imported = {path for run in runs for event in run.of(UserFiles) for path in event.paths}
    called = {event.path for run in runs for event in run.of(LineRan)}
    sources = Sources(settings, imported, called)
    if Pass.RESTARTED in runs[-1].plan.passes:
        return Recording(runs[:-1], sources, target, restarted=Recording(runs[-1:], sources))
    return Recording(runs, sources, target, replays, usable_cores())


def selected_checks(settings: SettingsFinder) -> list[Check]:
    """A check runs for its own code, and for the rules that it confirms."""
    own, selected = settings.for_folder(os.getcwd()), []
    for check in CHECKS:
        codes = {check.code, ALSO_CONFIRMS.get(check.name)}
        codes |= {code for code, entry in static_entries().items() if entry.check == check.name}
        if check.code not in own.ignore and (own.select is None or not codes.isdisjoint(own.select)):
            selected.append(check)
    return selected


def judge(recording: Recording, report: Report, settings: SettingsFinder) -> None:
    faults = Faults([*recording.runs, *(recording.restarted.runs if recording.restarted else ())])
    checks = selected_checks(settings)
    if recording.is_scan:
        checks = [SCAN_CHECKS[0], *(each for each in SCAN_CHECKS[1:] if each in checks)]
    observations = [(check, each) for check in checks for each in _observations(check, recording, faults)]
    coverage = {
        check.name: {loader: coverage_of(check, loader, faults) for loader in recording.loaders} for check in checks
    }
    measured: list[Measured] = []
    with faults.own_work("findings"):
        measured = join(recording, observations, coverage, report)
    report.findings = [finding for finding in report.findings if _is_wanted(finding, settings)]
    if recording.is_scan:
        report.findings = [finding for finding in report.findings if finding.measured]
    summaries = {loader: _summary(loader, faults) for loader in recording.loaders}
    for check in checks:
        own = [each for each in measured if each.finding.check == check.name]
        _conclude(check, coverage[check.name], own, summaries, report)
    for loader, summary in summaries.items():
        with faults.own_work("account"):
            add_samples(summary, loader)
        with faults.own_work("fields"):
            add_contents(summary, loader)
    report.loaders = sorted(summaries.values(), key=lambda e: (not e.training, e.timing.speedup is None, -e.batches))
    with faults.own_work("ending"):
        report.not_checked += unaudited(recording)
        explain_ending(recording, report)
    report.files_checked = len(recording.sources.linted_files)
    if left_out := len(recording.sources.user_files) - report.files_checked:
        reason = f"{counted(left_out, 'file')} were only imported, and are left to `loadaudit check`."
        report.messages.append(reason)
    report.own_faults = faults.every
    if fault := next((each for each in report.own_faults if each.part in ("findings", "ending")), None):
        report.failure = f"loadaudit itself failed, and your loader is not to blame:\n{fault.error}"


def _observations(check: Check, recording: Recording, faults: Faults) -> list[Observation]:
    found: list[Observation] = []
    if not faults.spoils(check):
        with faults.own_work(check.name):
            found += check.judge(recording)
    return [each if each.places else replace(each, places=recording.made_at()) for each in found]


def _summary(loader: LoaderRecord, faults: Faults) -> Loader:
    with faults.own_work("summary"):
        return summary_of(loader)
    return Loader(name_of(loader), training=loader.trains, role=loader.role)


def _conclude(
    check: Check,
    coverage: dict[LoaderRecord, Coverage],
    measured: Sequence[Measured],
    summaries: dict[LoaderRecord, Loader],
    report: Report,
) -> None:
    outcomes, without_finding = {}, {}
    for loader, own in coverage.items():
        about = [each for each in measured if each.is_about(loader)]
        if worst := min(about, key=lambda each: SEVERITIES.index(each.finding.severity), default=None):
            detail = worst.observation.summary or worst.observation.message
            outcomes[loader] = Outcome(Status.FAILED, detail, worst.finding.code, worst.finding.severity)
        else:
            outcomes[loader] = own.outcome
        if not worst or loader.recording.is_scan:  # A scan that stopped early may have missed more.
            without_finding[loader] = own
        summaries[loader].outcomes[check.name] = outcomes[loader]
    if was_decided(outcomes):
        report.checks.append(check.name)
    report.not_checked += gaps_of(check, without_finding)


def _is_wanted(finding: Finding, settings: SettingsFinder) -> bool:
    """A check's name selects, and ignores, what it confirms too."""
    path = os.path.abspath(finding.path)
    own = settings.for_file(path)
    check_code = next((check.code for check in CHECKS if check.name == finding.check), "")
    if not finding.measured:
        return own.reports(finding.code, path) and not own.excludes(path)
    selected = own.select is not None and check_code in own.select and finding.code not in own.ignore
    return (selected or own.reports(finding.code, path)) and check_code not in own.ignore
