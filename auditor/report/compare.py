"""What changed between two reports."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.baseline import fingerprints_of
from loadaudit.auditor.report.contents import DataChange
from loadaudit.auditor.report.data_changes import UNDECIDED, data_change
from loadaudit.auditor.report.model import Comparison, Finding, Loader, Report, TimingChange


def compare_reports(old: Report, new: Report) -> Comparison:
    before, after = _standing(old), _standing(new)
    gone = _only_in(before, after)
    mended = [finding for finding in gone if _was_looked_for(finding, new)]
    changes = [_change(earlier, later) for later in new.loaders if (earlier := _counterpart(later, old, new))]
    return Comparison(
        new=_only_in(after, before),
        mended=mended,
        unjudged=[finding for finding in gone if finding not in mended],
        timing=[change for change in changes if change],
        data=list(_data_changes(old, new)),
    )


def _data_changes(old: Report, new: Report) -> Iterator[DataChange]:
    """A loader that only one of the runs came to may have been out of the other's reach."""
    pairs = [(_counterpart(loader, old, new), loader) for loader in new.loaders]
    for earlier, later in pairs:
        yield (
            data_change(earlier, later)
            if earlier
            else DataChange(later.name, UNDECIDED, details=["it is not in the old report"])
        )
    for earlier in old.loaders:
        if all(earlier is not matched for matched, _ in pairs):
            yield DataChange(earlier.name, UNDECIDED, details=["it is not in the new report"])


def _standing(report: Report) -> list[Finding]:
    return [finding for finding in (*report.findings, *report.baselined) if finding.stands]


def _only_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    known = fingerprints_of(others)
    return [finding for finding in findings if known.isdisjoint(finding.fingerprints)]


def _was_looked_for(old: Finding, report: Report) -> bool:
    """A finding that is only out of sight is not fixed."""
    current = (*report.findings, *report.baselined)
    if any(
        each.fingerprints & old.fingerprints or (each.code == "LA001" and each.path == old.path) for each in current
    ):
        return False
    return old.check in report.checks if old.verdict == "observed" else report.files_checked > 0


def _counterpart(loader: Loader, old: Report, new: Report) -> Loader | None:
    """By name, or else, since lines move and files are renamed, by its place among those of its file or its role."""
    alike = [[each for each in report.loaders if each.training == loader.training] for report in (old, new)]
    if {each.name for each in alike[1]} <= {each.name for each in alike[0]}:
        return next(each for each in alike[0] if each.name == loader.name)
    in_its_file = [[each for each in own if each.path == loader.path] for own in alike]
    for earlier, later in (in_its_file, alike):
        if len(earlier) == len(later):
            before, after = (
                sorted(own, key=lambda each: (each.path, each.cell or 0, each.line, each.name))
                for own in (earlier, later)
            )
            return before[[id(each) for each in after].index(id(loader))]
    return next((each for each in alike[0] if each.name == loader.name), None)


def _change(old: Loader, new: Loader) -> TimingChange | None:
    if not old.timing.log_ms or not new.timing.log_ms:
        return None
    verdict = "unchanged"
    if (before := old.timing.log_interval) and (after := new.timing.log_interval):
        verdict = "slower" if after[0] > before[1] else "faster" if after[1] < before[0] else "unchanged"
    return TimingChange(new.name, old.timing.log_ms, new.timing.log_ms, verdict)
