"""`# loadaudit: ignore[CODE] reason` comments."""

from __future__ import annotations

import re
from dataclasses import dataclass

from loadaudit.rules.syntax.limits import comments
from loadaudit.rules.syntax.source import Source

_DIRECTIVE = re.compile(r"#\s*loadaudit\s*:\s*ignore\b\s*(?:\[([^\]]*)\])?")


@dataclass(frozen=True)
class Suppression:
    selector: str
    """Empty where the comment names no code."""
    line: int
    column: int
    applies_to: int
    """Its own line, or the next line of code if it stands alone."""


def suppressions_in(source: Source) -> list[Suppression]:
    found = []
    line, counted_to = 1, 0
    for comment in comments(source.text) if "loadaudit" in source.text else ():
        if not (directive := _DIRECTIVE.search(comment[0])):
            continue
        offset = comment.start() + directive.start()
        line, counted_to = line + source.text.count("\n", counted_to, offset), offset
        target = line
        while source.line(target).lstrip().startswith("#"):
            target += 1
        column = offset - source.text.rfind("\n", 0, offset)
        found += [
            Suppression(each.strip(), line, column, target) for each in (directive[1] or "").rstrip(", ").split(",")
        ]
    return found
