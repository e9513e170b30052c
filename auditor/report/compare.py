"""What changed between two reports."""

from __future__ import annotations

from loadaudit.auditor.report.model import Comparison, Finding, Loader, Report, TimingChange


def compare_reports(old: Report, new: Report) -> Comparison:
    before, after = _standing(old), _standing(new)
    gone = [finding for key, finding in before.items() if key not in after]
    mended = [finding for finding in gone if _was_looked_for(finding, new)]
    changes = [_change(earlier, later) for later in new.loaders if (earlier := _counterpart(later, old, new))]
    return Comparison(
        new=[finding for key, finding in after.items() if key not in before],
        mended=mended,
        unjudged=[finding for finding in gone if finding not in mended],
        timing=[change for change in changes if change],
    )


def _standing(report: Report) -> dict[str, Finding]:
    return {finding.fingerprint: finding for finding in (*report.findings, *report.baselined) if finding.stands}


def _was_looked_for(old: Finding, report: Report) -> bool:
    """A finding that is only out of sight is not fixed."""
    current = (*report.findings, *report.baselined)
    if any(each.fingerprint == old.fingerprint or (each.code == "LA001" and each.path == old.path) for each in current):
        return False
    return old.check in report.checks if old.verdict == "observed" else report.files_checked > 0


def _counterpart(loader: Loader, old: Report, new: Report) -> Loader | None:
    """By name, or, since the line in a name moves, by its place among the loaders of its file."""
    same_name = next((each for each in old.loaders if each.name == loader.name), None)
    earlier, later = ([each for each in report.loaders if each.path == loader.path] for report in (old, new))
    return same_name or (earlier[later.index(loader)] if len(earlier) == len(later) else None)


def _change(old: Loader, new: Loader) -> TimingChange | None:
    if not old.timing.log_ms or not new.timing.log_ms:
        return None
    verdict = "unchanged"
    if (before := old.timing.log_interval) and (after := new.timing.log_interval):
        verdict = "slower" if after[0] > before[1] else "faster" if after[1] < before[0] else "unchanged"
    return TimingChange(new.name, old.timing.log_ms, new.timing.log_ms, verdict)
