"""Set aside the findings that a saved report already holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from loadaudit.auditor.report.model import Finding, NotChecked, Report


def fingerprints_of(findings: Iterable[Finding]) -> set[str]:
    return {each for finding in findings for each in finding.fingerprints}


def apply_baseline(report: Report, accepted: list[Finding], could_find: Callable[[Finding], bool]) -> None:
    known = fingerprints_of(accepted)
    new = []
    for finding in report.findings:
        if known.isdisjoint(finding.fingerprints):
            new.append(finding)
        else:
            report.baselined.append(finding)
    report.findings = new
    present = fingerprints_of(report.baselined)
    unread = {finding.path for finding in (*report.findings, *report.baselined) if finding.code == "LA001"}
    gone = {old.fingerprint: old for old in accepted if present.isdisjoint(old.fingerprints)}
    report.stale = [old for old in gone.values() if old.path not in unread and could_find(old)]
    report.not_checked += [
        NotChecked("lint", f"{each.path}: {each.message}") for each in report.baselined if each.code == "LA001"
    ]
