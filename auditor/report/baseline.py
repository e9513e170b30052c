"""Set aside the findings that a saved report already holds."""

from __future__ import annotations

from collections.abc import Callable

from loadaudit.auditor.report.model import Finding, NotChecked, Report


class JointFinding(Finding):
    """A finding that stands for all the places with one cause. It is saved as any other finding is."""

    also_known_as: frozenset[str] = frozenset()
    """The fingerprints of the cause and of each place. A baseline that holds one of them has accepted the cause."""


def _fingerprints(finding: Finding) -> set[str]:
    if isinstance(finding, JointFinding):
        return {finding.fingerprint, *finding.also_known_as}
    return {finding.fingerprint}


def apply_baseline(report: Report, accepted: list[Finding], could_find: Callable[[Finding], bool]) -> None:
    known = {finding.fingerprint: finding for finding in accepted}
    new = []
    for finding in report.findings:
        if known.keys().isdisjoint(_fingerprints(finding)):
            new.append(finding)
        else:
            report.baselined.append(finding)
    report.findings = new
    present = {each for finding in report.baselined for each in _fingerprints(finding)}
    unread = {finding.path for finding in (*report.findings, *report.baselined) if finding.code == "LA001"}
    report.stale = [
        old for old in known.values() if old.fingerprint not in present and old.path not in unread and could_find(old)
    ]
    report.not_checked += [
        NotChecked("lint", f"{each.path}: {each.message}") for each in report.baselined if each.code == "LA001"
    ]
