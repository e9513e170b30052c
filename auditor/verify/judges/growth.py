"""The series behind the three leak checks. A leak is growth; a steady amount is healthy."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loadaudit.auditor.verify.judges.check import Skipped
from loadaudit.auditor.verify.recording import Event, Recording, frames
from loadaudit.runtime.origins import Stack

_AFTER = {
    "epoch": "after each epoch",
    "break": "after each early break",
    "error": "after the last break and each error in the consumer",
    "drop": "after each of two loaders is dropped",
}


@dataclass(frozen=True)
class Series:
    """The counts of one group, such as the files opened on one line, in one process."""

    pid: int
    moment: str
    counts: list[int]
    ticks: list[int]
    group: Event
    """As last seen."""

    @property
    def stack(self) -> Stack:
        return frames(self.group["stack"])

    @property
    def keeps_growing(self) -> bool:
        if self.moment == "tick":
            return is_sustained(self.ticks, self.counts)
        recent = self.counts[-3:]
        return (
            len(recent) >= (2 if self.moment == "drop" else 3)
            and recent[-2] > 0
            and all(a < b for a, b in itertools.pairwise(recent))
        )

    def describe(self, run: Recording, noun: str) -> str:
        where = run.probed.role(self.pid)
        if self.moment == "tick":
            return (
                f"{noun} in {where}: {self.counts[0]} at batch {self.ticks[0]}, "
                f"{self.counts[-1]} at batch {self.ticks[-1]}"
            )
        when = "at the start of each pass" if self.pid not in run.main_pids else _AFTER[self.moment]
        return f"{noun} in {where} {when}: {', '.join(map(str, self.counts[-6:]))}"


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


def census_series(run: Recording) -> Iterator[tuple[int, str, list[Event]]]:
    """The censuses that are comparable: one process within one epoch, or after repeats of one scenario."""
    groups: dict[tuple[int, str, object], list[Event]] = defaultdict(list)
    rounds: dict[tuple[int, str], int] = defaultdict(int)
    for event in run.of("census"):
        pid, moment = event["pid"], event["moment"]
        loader = event["loader"] if pid in run.main_pids else ""
        if moment == "tick":
            groups[
                pid, moment, (loader, event["run"] if pid in run.main_pids else event["epoch"], rounds[pid, loader])
            ].append(event)
        elif moment in _AFTER:
            rounds[pid, loader] += 1
            if moment == "error" and not groups[pid, moment, loader]:
                groups[pid, moment, loader] += groups[pid, "break", loader][-1:]
            groups[pid, moment, loader].append(event)
    for (pid, moment, _), events in groups.items():
        yield pid, moment, events


def series_of(run: Recording, field: str) -> Iterator[Series]:
    for pid, moment, events in census_series(run):
        tables = [
            {(group["kind"], frames(group["stack"])): group for group in event.get(field, ())} for event in events
        ]
        for key, group in tables[-1].items() if tables else ():
            counts = [table[key]["count"] if key in table else 0 for table in tables]
            yield Series(pid, moment, counts, [event["tick"] for event in events], group)


def scenarios_missed(run: Recording) -> Iterator[Skipped]:
    if run.is_command:
        yield Skipped("early breaks and consumer errors, which only a factory can be put through")
    elif not run.of("loader")[0]["can_repeat"]:
        yield Skipped("repeated epochs and breaks, since the target can be read only once: name a factory instead")
