"""Which findings fail a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loadaudit.auditor.catalogue.entries import expand
from loadaudit.auditor.report.model import Finding, Report

_LEVELS = ("note", "warning", "error", "never")
_CONDITIONS = ("slower", "not-checked", "data-changed")


@dataclass(frozen=True)
class FailOn:
    level: str = "warning"
    codes: frozenset[str] = frozenset()
    slower: bool = False
    not_checked: bool = False
    data_changed: bool = False

    @classmethod
    def parse(cls, words: Sequence[str], origin: str) -> FailOn:
        """A level moves the threshold. A code, a name or one of the other words fails on top of it."""
        level = next((each for each in _LEVELS if each in words), "warning")
        codes = expand([word for word in words if word not in (*_LEVELS, *_CONDITIONS)], origin)
        return cls(level, codes, *(each in words for each in _CONDITIONS))

    def fails(self, finding: Finding) -> bool:
        named = finding.code in self.codes
        return finding.stands and (named or _LEVELS.index(finding.severity) >= _LEVELS.index(self.level))

    def apply(self, report: Report) -> None:
        for finding in report.findings:
            finding.failing = self.fails(finding)
        slowed = report.comparison and any(change.verdict == "slower" for change in report.comparison.timing)
        is_uncompared = report.comparison and any(each.verdict == "undecided" for each in report.comparison.data)
        has_gaps = self.not_checked and (report.undecided or (self.data_changed and is_uncompared))
        has_changed = (self.slower and slowed) or (self.data_changed and report.data_has_changed)
        has_findings = any(each.failing for each in report.findings)
        report.passed = not (report.failure or has_findings or has_changed or has_gaps)
