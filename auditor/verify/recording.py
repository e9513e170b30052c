"""Everything that a run recorded, as the judges see it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from loadaudit.auditor.verify.run import E, Run
from loadaudit.auditor.verify.sources import Sources
from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.code import LineCounts, LineRan
from loadaudit.runtime.events.run import EpochEnded, LoaderFacts, LoaderMade, LoaderStarted, TrainingSeen
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.events.timing import Window
from loadaudit.runtime.origins import USER, Stack, users_of
from loadaudit.runtime.plan import Pass

T = TypeVar("T")


@dataclass(eq=False)
class Recording:
    runs: list[Run]
    sources: Sources
    target: str = ""
    replays: bool = False
    """Whether a step or `--replay` was given."""
    machine_cores: float = 1
    tune_command: str = ""
    restarted: Recording | None = None
    """That of the command that resumed."""

    @cached_property
    def probed(self) -> Run:
        return next((each for each in self.runs if Pass.CHECKS in each.plan.passes), self.runs[0])

    @cached_property
    def timed(self) -> Run:
        return self.runs[0]

    @property
    def is_command(self) -> bool:
        return self.probed.plan.is_command

    @property
    def is_scan(self) -> bool:
        return Pass.SCAN in self.probed.plan.passes

    @property
    def is_rehearsal(self) -> bool:
        return Pass.CHECKPOINT in self.probed.plan.passes

    @property
    def cores(self) -> float:
        """For each rank on this machine."""
        return self.machine_cores / max(len(self.timed.consumers), 1)

    def of(self, kind: type[E]) -> list[E]:
        return self.probed.of(kind)

    @cached_property
    def loaders(self) -> list[LoaderRecord]:
        """Those that were audited, the ones that train first."""
        keys = dict.fromkeys(each.reader.loader for each in self.timed.of(LoaderStarted) if each.is_wanted)
        return sorted((LoaderRecord(self, key) for key in keys), key=lambda each: not each.trains)

    @cached_property
    def never_ran(self) -> list[Stack]:
        """Where the user's code made the loaders that were never iterated."""
        ran = {each.made for each in self.of(IterationStarted)} | {each.made for each in self.of(LoaderStarted)}
        if self.is_scan and not self.is_command:
            return []
        is_installed = not any(map(users_of, ran))
        unread = [each.made for each in self.of(LoaderMade) if each.made not in ran]
        return [made for made in unread if users_of(made) or (is_installed and made)]

    def loader_of(self, event: Event) -> LoaderRecord:
        return next((each for each in self.loaders if each.key == event.reader.loader), self.loaders[0])

    def made_at(self, event: Event | None = None) -> Stack:
        """Where a loader was made: the place for a finding that has no better one."""
        own = (each.made for each in self.of(IterationStarted) if event and each.reader.inner == event.reader.inner)
        made = next(own, ()) or (self.loader_of(event) if event else self.loaders[0]).made
        return users_of(made) or made

    @cached_property
    def line_counts(self) -> dict[str, dict[int, Counter[int]]]:
        """How often each of the user's lines ran in each process, at least."""
        found: dict[str, dict[int, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        for ran in self.of(LineRan):
            found[ran.path][ran.line][ran.pid] = 1
        for event in self.of(LineCounts):
            for function in event.functions:
                for line, count in function.counts:
                    own = found[function.path][line]
                    own[event.pid] = max(own[event.pid], count)
        return found

    def times_run(self, path: str, first: int, last: int) -> Counter[int]:
        counts = self.line_counts.get(path, {})
        ran = (counts[line] for line in range(first, last + 1) if line in counts)
        return min(ran, key=Counter.total, default=Counter())

    def may_have_run(self, path: str, line: int) -> bool:
        functions = (each for event in self.of(LineCounts) for each in event.functions)
        return any(each.path == path and line in each.unseen for each in functions)

    def where(self, pids: Iterable[int]) -> str:
        pids = set(pids)
        names = ["the main process"] if pids & self.probed.consumers else []
        return " and ".join(names + (["workers"] if pids - self.probed.consumers else []))


@dataclass(eq=False)
class LoaderRecord:
    """One audited loader's part of a recording, on all its ranks."""

    recording: Recording
    key: str
    _derived: dict[object, Any] = field(default_factory=dict)

    def derived(self, derive: Callable[[LoaderRecord], T]) -> T:
        """Worked out once for all the judges."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def of(self, kind: type[E], run: Run | None = None) -> list[E]:
        return [each for each in (run or self.recording.probed).of(kind) if each.reader.loader == self.key]

    @cached_property
    def started(self) -> LoaderStarted:
        return self.of(LoaderStarted, self.recording.timed)[0]

    @property
    def facts(self) -> LoaderFacts:
        return self.started.facts

    @property
    def is_resumable(self) -> bool:
        """An iterator's own state shows only once there is an iterator."""
        return any(each.facts.resumable for each in self.of(LoaderStarted))

    @property
    def may_be_resumed(self) -> bool:
        """Whether the command may have begun it in the middle of an epoch."""
        return self.recording.is_command and (self.facts.resumable or self.facts.family == "accelerate")

    @cached_property
    def delivered(self) -> int:
        """The batches that one rank's loop has received in its epochs."""
        if self.recording.is_command:
            return max((each.delivered for each in self.of(TrainingSeen)), default=0)
        return sum(each.batches for each in self.of(EpochEnded))

    @property
    def batch_bytes(self) -> int:
        """Of the largest batch that was kept for replay."""
        return max((each.batch_bytes for each in self.of(Window, self.recording.timed)), default=0)

    @cached_property
    def made(self) -> Stack:
        inner = (
            [] if self.recording.is_command else sorted(self.of(IterationStarted), key=lambda each: not each.workers)
        )
        made = next((each.made for each in inner if each.made), self.started.made)
        return tuple(sorted(made, key=lambda frame: frame.origin != USER))

    @cached_property
    def trains(self) -> bool:
        """Where nothing in the command ever trains, a loader is taken to if it is read with gradients on."""
        if not self.recording.is_command:
            return not self.key
        everyone, own = self.recording.of(TrainingSeen), self.of(TrainingSeen)
        if any(each.trains for each in everyone):
            return any(each.trains for each in own)
        return not own or any(each.with_gradients and not each.has_model for each in own)

    @property
    def role(self) -> str:
        if self.trains:
            return "training"
        reaches_model = any(each.reaches_model for each in self.of(TrainingSeen))
        return "evaluation" if reaches_model or not self.recording.is_command else "other"

    @property
    def leads(self) -> bool:
        """Whether the run's verdict is about this loader."""
        return self.trains or not any(each.trains for each in self.recording.loaders)

    @cached_property
    def ranks_run(self) -> Run | None:
        """The run in which it ran as several ranks."""
        if self.recording.is_command:
            return self.recording.probed if self.started.world > 1 else None
        return next((each for each in self.recording.runs if each.plan.world > 1), None)
