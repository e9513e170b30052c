"""Follow a run's events, to tell what it is doing and when it may be ended."""

from __future__ import annotations

from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.run import Activity, EpochCut, Finished, LoaderStarted, Raised, TargetFailed
from loadaudit.runtime.events.scan import ScanStarted
from loadaudit.runtime.plan import Pass, Plan

_EXIT_GRACE = 3.0
_RANK_GRACE = 10.0


class Completion:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._started: list[LoaderStarted] = []
        self.activity = "starting"
        self.total: int | None = None
        """How many samples there are to read, where that is known."""
        self.finished: set[int] = set()
        """The processes that wait to be ended."""
        self.has_failed = self.is_past_cut = False
        self.keeps_partial_result = False
        """Whether Ctrl-C should give the report so far."""

    def see(self, event: Event) -> None:
        match event:
            case Activity():
                self.activity = event.doing
            case LoaderStarted():
                self.activity = "running"
                self._started.append(event)
            case ScanStarted():
                self.total = event.size
                self.keeps_partial_result = True
            case Finished():
                self.finished.add(event.pid)
            case EpochCut():
                self.is_past_cut = True
            case Raised() | TargetFailed():
                self.has_failed = True

    @property
    def local_ranks(self) -> int:
        return max(len({each.pid for each in self._started}), *(each.local_world or 1 for each in self._started), 1)

    @property
    def has_ranks_elsewhere(self) -> bool:
        return any(each.world > self.local_ranks for each in self._started)

    @property
    def may_hang(self) -> bool:
        """Once a process has finished, only ranks that we started are still waited for."""
        return not self.finished or self._plan.world > 1

    def is_over(self, since_first: float, stalled: float) -> bool:
        """Takes the seconds since the first process finished, and since anything advanced."""
        if self._plan.world > 1:
            return self.has_failed or len(self.finished) >= self._plan.world
        if not self._plan.is_command:
            return since_first > _EXIT_GRACE
        # A rank on another machine may still be in the last step's collective call.
        grace = 2 if self.has_ranks_elsewhere else 0
        # In a rehearsal, a rank that is silent may be writing the checkpoint.
        patience = max(self._plan.timeout, _RANK_GRACE) if Pass.CHECKPOINT in self._plan.passes else _RANK_GRACE
        return (len(self.finished) >= self.local_ranks and since_first > grace) or stalled > patience
