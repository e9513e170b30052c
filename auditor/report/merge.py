"""Merge static, runtime and per-node reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from loadaudit.auditor.report.model import VERDICTS, Finding, Loader, NotChecked, Outcome, Report, Status

_WORST_FIRST = (Status.FAILED, Status.UNDECIDED, Status.PASSED, Status.NOT_APPLICABLE)


def merge(reports: Sequence[Report]) -> Report:
    if len(reports) == 1:
        return reports[0]
    loaders = _loaders(loader for report in reports for loader in report.loaders)
    findings = [finding for report in reports for finding in report.findings]
    baselined = _findings(finding for report in reports for finding in report.baselined)
    accepted = {finding.fingerprint for finding in baselined} - {finding.fingerprint for finding in findings}
    skipped = dict.fromkeys((each.check, each.reason) for report in reports for each in report.not_checked)
    return Report(
        target=", ".join(dict.fromkeys(report.target for report in reports if report.target)),
        failure="\n".join(dict.fromkeys(report.failure for report in reports if report.failure)) or None,
        findings=_findings(findings),
        loaders=loaders,
        not_checked=[NotChecked(*each) for each in skipped],
        checks=list(dict.fromkeys(check for report in reports for check in report.checks)),
        files_checked=max(report.files_checked for report in reports),
        suppressed=max(report.suppressed for report in reports),
        baselined=[finding for finding in baselined if finding.fingerprint in accepted],
        stale=_findings(finding for report in reports for finding in report.stale),
        messages=list(dict.fromkeys(message for report in reports for message in report.messages)),
        own_faults=list(dict.fromkeys(fault for report in reports for fault in report.own_faults)),
        output="\n".join(dict.fromkeys(report.output for report in reports if report.output)),
    )


def _findings(findings: Iterable[Finding]) -> list[Finding]:
    merged: dict[str, Finding] = {}
    for finding in findings:
        other = merged.get(finding.fingerprint, finding)
        strongest, weaker = sorted((other, finding), key=lambda each: VERDICTS.index(each.verdict))
        evidence = [*strongest.evidence, *(weaker.evidence if weaker.verdict == strongest.verdict else ())]
        from_check = any(each.from_check or each.verdict == "static" for each in (other, finding))
        merged[finding.fingerprint] = replace(strongest, evidence=list(dict.fromkeys(evidence)), from_check=from_check)
    return sorted(merged.values(), key=lambda finding: finding.order)


def _loaders(loaders: Iterable[Loader]) -> list[Loader]:
    """The parts of one distributed loader become one. Separate runs of a loader stay apart."""
    merged: list[Loader] = []
    for loader in loaders:
        own = {rank.rank for rank in loader.ranks}
        parts = (
            each for each in merged if each.name == loader.name and own and own.isdisjoint(r.rank for r in each.ranks)
        )
        if whole := next(parts, None):
            slower = (loader.timing.speedup or 0) > (whole.timing.speedup or 0)
            ranks = sorted([*whole.ranks, *loader.ranks], key=lambda rank: rank.rank)
            usage = [*whole.series.usage, *loader.series.usage]
            combined = replace(loader if slower else whole, ranks=ranks, account=None)
            # That of the first rank's machine, so that two merged reports hold the same one.
            combined.feed = min(whole, loader, key=lambda each: each.ranks[0].rank).feed
            combined.outcomes = _outcomes(whole, loader)
            merged[merged.index(whole)] = replace(combined, series=replace(combined.series, usage=usage))
        elif loader not in merged:
            merged.append(loader)
    return merged


def _outcomes(first: Loader, second: Loader) -> dict[str, Outcome]:
    merged = dict(first.outcomes)
    for check, outcome in second.outcomes.items():
        merged[check] = min(merged.get(check, outcome), outcome, key=lambda each: _WORST_FIRST.index(each.outcome))
    return merged
