"""Everything that a run recorded, as the judges see it."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loadaudit.runtime.events import SUFFIX
from loadaudit.runtime.origins import Frame, Stack

if TYPE_CHECKING:
    from loadaudit.auditor.report.model import Loader
    from loadaudit.auditor.verify.sources import Sources

Event = dict[str, Any]


def frames(raw: Iterable[Any] | None) -> Stack:
    return tuple(Frame(*each) for each in raw or () if each)


class EventReader:
    """Follows the processes' files as they grow."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._tallies: dict[tuple[int, str, int], Event] = {}
        self.events: list[Event] = []
        self.stacks: dict[int, list[str]] = defaultdict(list)
        self.activity = "starting"
        self.finished: set[int] = set()
        self.loaders: list[Event] = []

    def read(self) -> None:
        for entry in os.scandir(self._folder):
            offset = self._offsets.get(entry.name, 0)
            if entry.name.endswith(SUFFIX) and entry.stat().st_size > offset:
                with open(entry.path, "rb") as file:
                    file.seek(offset)
                    whole, newline, _ = file.read().rpartition(b"\n")
                self._offsets[entry.name] = offset + len(whole) + len(newline)
                for line in filter(None, whole.split(b"\n")):
                    self._add(int(entry.name.removesuffix(SUFFIX)), line)

    def _add(self, pid: int, line: bytes) -> None:
        try:
            event = {**json.loads(line), "pid": pid}
        except (ValueError, TypeError):
            self.stacks[pid].append(line.decode("unicode_escape", errors="replace"))
            return
        kind = event["event"]
        if "tally" in event and (earlier := self._tallies.setdefault((pid, kind, event["tally"]), event)) is not event:
            earlier.update(event, time=earlier["time"])
            return
        self.events.append(event)
        if kind == "activity":
            self.activity = event["doing"]
        elif kind == "finished":
            self.finished.add(pid)
        elif kind == "loader":
            self.loaders.append(event)
            self.activity = "running"


@dataclass
class Stage:
    name: str
    events: list[Event]
    stacks: dict[int, list[str]] = field(default_factory=dict)
    """What faulthandler printed, by process."""
    exit_code: int | None = None
    """None if we ended it."""
    stalled_for: float = 0.0
    ended_in_loader: bool = False
    longest_gap: float = 0.0
    batches: int = 0
    output: str = ""

    @cached_property
    def _by_kind(self) -> dict[str, list[Event]]:
        found = defaultdict(list)
        for event in sorted(self.events, key=lambda each: each["time"]):
            found[event["event"]].append(event)
        return found

    def of(self, kind: str) -> list[Event]:
        return self._by_kind.get(kind, [])

    @property
    def ran_to_its_end(self) -> bool:
        if self.name == "command":
            return bool(self.of("finished")) or (self.exit_code == 0 and bool(self.of("exited")))
        return bool(self.of("finished")) and not self.of("raised")

    def role(self, pid: int) -> str:
        consumer = next((each for each in self.of("loader") if each["pid"] == pid), None)
        if consumer:
            return f"rank {consumer['rank']}" if consumer.get("world", 1) > 1 else "the main process"
        worker = next((each for each in self.of("census") if each["pid"] == pid and "worker" in each), None)
        return f"worker {worker['worker']}" if worker else "a child process"


@dataclass
class Recording:
    stages: list[Stage]
    """The probes were on in the last."""
    sources: Sources
    loaders: list[Loader] = field(default_factory=list)

    @property
    def probed(self) -> Stage:
        return self.stages[-1]

    @property
    def is_command(self) -> bool:
        return self.probed.name == "command"

    def of(self, kind: str) -> list[Event]:
        return self.probed.of(kind)

    @cached_property
    def main_pids(self) -> set[int]:
        return {each["pid"] for each in self.of("loader")}

    @cached_property
    def line_counts(self) -> dict[str, dict[int, Counter[int]]]:
        """How often each of the user's lines ran in each process, at least."""
        found: dict[str, dict[int, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        for event in self.of("ran"):
            found[event["path"]][event["line"]][event["pid"]] = 1
        for event in self.of("lines"):
            for path, counts in event["counts"].items():
                for line, count in counts.items():
                    found[path][int(line)][event["pid"]] = count
        return found

    def runs(self, path: str, first: int, last: int) -> Counter[int]:
        counts = self.line_counts.get(path, {})
        return min(
            (counts[line] for line in range(first, last + 1) if line in counts), key=Counter.total, default=Counter()
        )

    def where(self, pids: Iterable[int]) -> str:
        pids = set(pids)
        names = ["the main process"] if pids & self.main_pids else []
        return " and ".join(names + (["workers"] if pids - self.main_pids else []))

    def loader_of(self, event: Event) -> Event:
        """The `loader` event of the loader that an event from any process belongs to."""
        by_seed = next((each["key"] for each in self.of("iterator") if each["seed"] == event.get("seed")), None)
        key = by_seed or event.get("key") or event.get("loader")
        return next((each for each in self.of("loader") if each["key"] == key), self.of("loader")[0])

    def made_at(self, event: Event | None = None) -> Stack:
        """Where a loader was made: the place for a finding that has no better one."""
        loaders = self.of("loader") or self.stages[0].of("loader")
        if self.is_command:
            return frames((self.loader_of(event) if event else loaders[0])["made"])
        births = sorted(self.of("birth"), key=lambda each: not each["workers"])
        return next(filter(None, (frames(each["made"]) for each in (*births, *loaders))), ())
