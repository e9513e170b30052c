"""One finding for one cause: the first place stands for the others, which become its related lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from loadaudit.auditor.report.model import Finding, Related


class Share(NamedTuple):
    """A finding's part in a cause that others may have too."""

    cause: str
    """The fingerprint of the cause."""
    note: str
    """What the finding's line says where it is a related one."""


@dataclass
class Entry:
    """A finding on its way into a report."""

    finding: Finding
    suppressed: bool
    share: Share | None


def by_cause(entries: Sequence[Entry]) -> list[list[int]]:
    """The positions of the entries that make up each finding, in their order."""
    groups: dict[object, list[int]] = {}
    for position, entry in enumerate(entries):
        groups.setdefault(entry.share.cause if entry.share else position, []).append(position)
    return list(groups.values())


def joined(group: Sequence[Entry]) -> Finding:
    """The finding that stands for the group.

    A suppression on the first place covers them all. One on any other place takes only that place out.
    """
    first, *others = group
    if first.share is None:
        return first.finding
    names = [first.share.cause, *(each.finding.fingerprint for each in group)]
    finding = replace(first.finding, related=list(first.finding.related), also_known_as=names)
    shown = [each for each in others if not each.suppressed]
    for other in shown:
        assert other.share
        finding.related.append(Related(other.finding.path, other.finding.line, other.share.note, other.finding.cell))
    if shown:
        finding.message += f" (and {len(shown):,} more like it)"
    # Which place comes first then depends on the files that are checked, and a baseline must hold for any of them.
    if any(each.finding.path != finding.path for each in others):
        finding.fingerprint = first.share.cause
    return finding
