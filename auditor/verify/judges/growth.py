"""The series behind the three leak checks. A leak is growth; a steady amount is healthy."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.resources import Group, ResourceSnapshot

_AFTER = {
    "epoch": "after each epoch",
    "break": "after each early break",
    "error": "after the last break and each error in the consumer",
    "drop": "after each of two loaders is dropped",
}


@dataclass(frozen=True)
class Series:
    """The counts of one group, such as the files opened on one line, in one process."""

    counts: list[int]
    ticks: list[int]
    group: Group
    """As last seen, and so is `snapshot`."""
    snapshot: ResourceSnapshot

    @property
    def moment(self) -> str:
        return self.snapshot.moment

    @property
    def keeps_growing(self) -> bool:
        if self.moment == "tick":
            return is_sustained(self.ticks, self.counts)
        recent = self.counts[-3:]
        is_long_enough = len(recent) >= (2 if self.moment == "drop" else 3)
        return is_long_enough and recent[-2] > 0 and all(a < b for a, b in itertools.pairwise(recent))

    def measure(self, recording: Recording) -> object:
        return self.group.kind, self.moment, self.snapshot.pid in recording.probed.consumers

    def describe(self, recording: Recording, noun: str) -> str:
        where, counts, ticks = recording.probed.role(self.snapshot.pid), self.counts, self.ticks
        if self.moment == "tick":
            return f"{noun} in {where}: {counts[0]} at batch {ticks[0]}, {counts[-1]} at batch {ticks[-1]}"
        when = _AFTER[self.moment] if self.snapshot.pid in recording.probed.consumers else "at the start of each pass"
        return f"{noun} in {where} {when}: {', '.join(map(str, counts[-6:]))}"


def value_at(ticks: Sequence[int], values: Sequence[float], tick: float) -> float:
    for (before, low), (after, high) in itertools.pairwise(zip(ticks, values, strict=True)):
        if before <= tick <= after and before < after:
            return low + (high - low) * (tick - before) / (after - before)
    return values[0]


def is_sustained(ticks: Sequence[int], values: Sequence[float]) -> bool:
    """Growth in the middle third of an epoch and in the last. A cache that fills levels off."""
    if len(set(ticks)) < 4 or values[-1] <= values[0]:
        return False
    marks = [value_at(ticks, values, ticks[-1] * part) for part in (1 / 3, 2 / 3, 5 / 6, 1)]
    middle, last, very_last = marks[1] - marks[0], marks[3] - marks[1], marks[3] - marks[2]
    return min(middle, last) > 0 and last >= 0.35 * middle and very_last >= 0.2 * last


def snapshot_series(recording: Recording) -> Iterator[list[ResourceSnapshot]]:
    """The snapshots that are comparable: one process within one epoch, or after repeats of one scenario."""
    groups: dict[tuple[int, str, object], list[ResourceSnapshot]] = defaultdict(list)
    rounds: dict[tuple[int, str], int] = defaultdict(int)
    for snapshot in recording.of(ResourceSnapshot):
        pid, moment, loader = snapshot.pid, snapshot.moment, snapshot.reader.loader
        if moment == "tick":
            own = snapshot.round if pid in recording.probed.consumers else 0
            groups[pid, moment, (loader, own, rounds[pid, loader])].append(snapshot)
        elif moment in _AFTER:
            rounds[pid, loader] += 1
            if moment == "error" and not groups[pid, moment, loader]:
                groups[pid, moment, loader] += groups[pid, "break", loader][-1:]
            groups[pid, moment, loader].append(snapshot)
    return filter(None, groups.values())


def series_of(recording: Recording, groups_in: Callable[[ResourceSnapshot], list[Group]]) -> Iterator[Series]:
    for snapshots in snapshot_series(recording):
        tables = [{(each.kind, each.stack, each.from_factory): each for each in groups_in(one)} for one in snapshots]
        for key, group in tables[-1].items():
            counts = [table[key].size if key in table else 0 for table in tables]
            yield Series(counts, [each.tick for each in snapshots], group, snapshots[-1])
