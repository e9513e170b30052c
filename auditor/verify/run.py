"""What one supervised process tree recorded, and how it ended."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.run import EpochCut, Exited, Finished, LoaderStarted, OwnFault, Raised, TargetFailed
from loadaudit.runtime.events.samples import IterationDropped, IterationStarted, ReaderStarted, Shuffled
from loadaudit.runtime.events.state import Draws
from loadaudit.runtime.plan import Plan
from loadaudit.runtime.session import DRIVER

E = TypeVar("E", bound=Event)
_OF_AN_EPOCH = (IterationStarted, ReaderStarted, Draws, Shuffled)
_BUSY = 0.25


@dataclass
class Run:
    plan: Plan
    events: list[Event]
    stacks: dict[int, list[str]] = field(default_factory=dict)
    """What faulthandler printed, by process."""
    exit_code: int | None = None
    """None if we ended it."""
    stalled_for: float = 0.0
    spins: bool = False
    """Whether it used a core all through the stall."""
    ended_in_loader: bool = False
    longest_gap: float = 0.0
    batches: int = 0
    output: str = ""
    busy_share: float = 0.0
    """How much of the cores other programs used meanwhile."""
    was_interrupted: bool = False
    is_guess: bool = False
    """Ranks that nobody asked for. What goes wrong for them alone is no finding."""
    refusal: str = ""
    """Why isolation ended it, where that came only after its epoch was cut."""

    def with_events(self, events: list[Event]) -> Run:
        return replace(self, events=events)

    @cached_property
    def _by_kind(self) -> dict[type, list[Any]]:
        """Without what the workers of an iterator did that was dropped unread, which is no epoch."""
        dropped = {each.reader.iterator for each in self.events if isinstance(each, IterationDropped)}
        found = defaultdict(list)
        for event in sorted(self.events, key=lambda each: each.time):
            is_of_an_epoch = isinstance(event, _OF_AN_EPOCH)
            if not (is_of_an_epoch and event.reader.iterator in dropped):
                found[type(event)].append(event)
        return found

    def of(self, kind: type[E]) -> list[E]:
        return self._by_kind.get(kind, [])

    def has(self, *kinds: type[Event]) -> bool:
        return any(kind in self._by_kind for kind in kinds)

    @property
    def is_machine_busy(self) -> bool:
        return self.busy_share > _BUSY

    @cached_property
    def consumers(self) -> set[int]:
        return {each.pid for each in self.of(LoaderStarted)}

    @property
    def own_fault(self) -> OwnFault | None:
        """One that ended the run."""
        return next((each for each in self.of(OwnFault) if each.part == DRIVER), None)

    @property
    def ran_to_its_end(self) -> bool:
        finished = {each.pid for each in self.of(Finished)}
        if self.own_fault:
            return False
        if not self.plan.is_command:
            return finished >= self.consumers > set() and not self.has(Raised, TargetFailed)
        if self.was_cut and (self.refusal or not self._loader_has_failed):
            return True
        exited = {each.pid for each in self.of(Exited) if not each.failure}
        return bool(finished) or (self.exit_code == 0 and exited >= self.consumers > set())

    @property
    def was_cut(self) -> bool:
        """Whether every rank has been measured, and has gone on past the rest of its epoch."""
        return {each.pid for each in self.of(EpochCut)} >= self.consumers > set()

    @property
    def _loader_has_failed(self) -> bool:
        has_hung = bool(self.stalled_for) and self.ended_in_loader
        # A loader that talks to other ranks fails when one of them has gone.
        first_exit = min((each.time for each in self.of(Exited)), default=math.inf)
        errors = [each.error for each in self.of(Raised) if each.time < first_exit]
        return has_hung or (bool(self.exit_code) and any(each.type in self.output for each in errors))

    @property
    def has_ranks_elsewhere(self) -> bool:
        return any(each.world > (each.local_world or each.world) for each in self.of(LoaderStarted))

    def role(self, pid: int) -> str:
        if consumer := next((each for each in self.of(LoaderStarted) if each.pid == pid), None):
            return f"rank {consumer.reader.rank}" if consumer.world > 1 else "the main process"
        worker = next(
            (each.reader.worker for each in self.events if each.pid == pid and each.reader.worker is not None), None
        )
        return "a child process" if worker is None else f"worker {worker}"
