"""Decide whether what isolation kept from a run may be why it failed. If so, that is no finding against the loader."""

from __future__ import annotations

import math
from collections.abc import Sequence

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacle, explained
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.code import ErrorHandled, FutureDropped, ThreadDied
from loadaudit.runtime.events.run import LoaderStarted, Raised, TargetFailed

_SECONDS_TO_SURFACE = 1.0
"""From a refusal to the error that it becomes, through a client's layers."""
_SHOWN_CHARACTERS = 3000
_STANDING = (Kind.TRACKER, Kind.MEMORY_LOCK)
"""These hold whether or not the code minds, so they explain only a failure outside the loader, before any batch."""


class Hindered(Refusal):
    """The run failed after isolation had kept something from it."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


class Blame:
    """Serves all the runs of one `verify` or `tune`."""

    def __init__(self) -> None:
        self._done_without: set[str] = set()
        """What an earlier run was refused, and came to its end all the same."""
        self._swallowed: list[Obstacle] = []

    def settle(self, run: Run, obstacles: Sequence[Obstacle]) -> None:
        """Raises `Hindered` for a run that must not be judged. From any other, removes the errors that we caused."""
        obstacles = [each for each in obstacles if each.kind is not Kind.CLOSED_PORT]
        if not obstacles:
            return
        self._remove_caused_errors(run, obstacles)
        if run.was_interrupted and not run.plan.scans:
            return
        has_failed = not run.ran_to_its_end or not run.batches or run.has(Raised, TargetFailed)
        if not has_failed and not run.plan.scans:
            self._done_without.update(each.target for each in obstacles)
            return
        suspects = [each for each in obstacles if self._may_have_caused(each, run)]
        if suspects:
            cause = f"failed after {explained(suspects)}"
            if words := _last_words(run):  # The cause comes last, where a long traceback does not hide it.
                raise Hindered(f"isolation got in the run's way. It ended with:\n{words}\nThe run {cause}", run)
            raise Hindered(f"the run {cause}", run)

    def doubt(self) -> str | None:
        """Why findings about the data cannot be believed: a loader has carried on without a server that it asked."""
        if not self._swallowed:
            return None
        return f"the loader went on after {explained(self._swallowed)}"

    def _may_have_caused(self, obstacle: Obstacle, run: Run) -> bool:
        if obstacle.target in self._done_without:
            return False
        loading_began = min((each.time for each in run.of(LoaderStarted)), default=math.inf)
        if obstacle.kind in _STANDING:
            return not run.batches and not run.ended_in_loader and not run.has(Raised)
        # If batches came after the last refusal, the code has shown that it does without.
        return not run.batches or obstacle.last > loading_began

    def _remove_caused_errors(self, run: Run, obstacles: Sequence[Obstacle]) -> None:
        kept = []
        for event in run.events:
            causes = _causes_of(event, obstacles)
            if not causes:
                kept.append(event)
            elif isinstance(event, FutureDropped) or (isinstance(event, ErrorHandled) and event.loading):
                self._swallowed += causes
        run.events[:] = kept


def _causes_of(event: Event, obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    if not isinstance(event, (ErrorHandled, FutureDropped, ThreadDied)):
        return []
    # A future's error is noticed only when the future is dropped.
    patience = math.inf if isinstance(event, FutureDropped) else _SECONDS_TO_SURFACE
    return [
        each
        for each in obstacles
        if each.kind not in _STANDING
        and each.pid in (event.pid, 0)
        and each.first <= event.time <= each.last + patience
    ]


def _last_words(run: Run) -> str:
    errors = [each.text for each in run.of(TargetFailed)] + [each.error.text for each in run.of(Raised)]
    words = errors[0] if errors else run.output
    return words.strip()[-_SHOWN_CHARACTERS:]
