"""Which of the findings that share a line is shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from loadaudit.auditor.report.model import Finding

T = TypeVar("T")


def one_code_per_line(
    found: Sequence[T], finding_of: Callable[[T], Finding], is_selected: Callable[[str], bool]
) -> list[T]:
    """Keeps the most specific selected code of each line. `found` has the more specific first."""
    winners: dict[tuple[int | None, int], str] = {}
    for finding in sorted(map(finding_of, found), key=lambda each: not is_selected(each.code)):
        if finding.check:
            winners.setdefault((finding.cell, finding.line), finding.code)
    kept = [
        each
        for each in found
        if not (finding := finding_of(each)).check or winners[finding.cell, finding.line] == finding.code
    ]
    return sorted(kept, key=lambda each: finding_of(each).order)
