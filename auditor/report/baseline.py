"""Set aside the findings that a saved report already holds."""

from __future__ import annotations

from collections.abc import Callable

from loadaudit.auditor.report.model import Finding, NotChecked, Report


def apply_baseline(report: Report, accepted: list[Finding], could_find: Callable[[Finding], bool]) -> None:
    known = {finding.fingerprint: finding for finding in accepted}
    report.baselined += [finding for finding in report.findings if finding.fingerprint in known]
    report.findings = [finding for finding in report.findings if finding.fingerprint not in known]
    present = {finding.fingerprint for finding in report.baselined}
    unread = {finding.path for finding in (*report.findings, *report.baselined) if finding.code == "LA001"}
    report.stale = [
        old for old in known.values() if old.fingerprint not in present and old.path not in unread and could_find(old)
    ]
    report.not_checked += [
        NotChecked("lint", f"{each.path}: {each.message}") for each in report.baselined if each.code == "LA001"
    ]
