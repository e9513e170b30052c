"""Which findings fail a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loadaudit.auditor.catalogue.entries import expand
from loadaudit.auditor.report.model import Finding, Report

_LEVELS = ("note", "warning", "error", "never")


@dataclass(frozen=True)
class FailOn:
    level: str = "warning"
    codes: frozenset[str] = frozenset()
    slower: bool = False
    not_checked: bool = False

    @classmethod
    def parse(cls, words: Sequence[str], origin: str) -> FailOn:
        """A level moves the threshold. A code, a name, `slower` or `not-checked` fails on top of it."""
        level = next((each for each in _LEVELS if each in words), "warning")
        codes = expand([word for word in words if word not in (*_LEVELS, "slower", "not-checked")], origin)
        return cls(level, codes, "slower" in words, "not-checked" in words)

    def fails(self, finding: Finding) -> bool:
        named = finding.code in self.codes
        return finding.stands and (named or _LEVELS.index(finding.severity) >= _LEVELS.index(self.level))

    def apply(self, report: Report) -> None:
        for finding in report.findings:
            finding.failing = self.fails(finding)
        slowed = report.comparison and any(change.verdict == "slower" for change in report.comparison.timing)
        has_gaps = self.not_checked and report.undecided
        has_findings = any(each.failing for each in report.findings)
        report.passed = not (report.failure or has_findings or (self.slower and slowed) or has_gaps)
