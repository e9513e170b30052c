"""Time a loop over batches.

GPU work is asynchronous, so the time spent in `next()` is not the stall. What counts is the wall time of a stretch of
steps, with the device synchronised at its two ends and never in between.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter

from ..events.timing import Step
from .devices import synchronize

_NOTICEABLE_DRAIN = 0.0002


class Stopwatch:
    """Call `request` before each `next()` and `deliver` after it. All times are in seconds."""

    def __init__(self) -> None:
        self.waits: list[float] = []
        self.steps: list[Step] = []
        """In steady state."""
        self.early_steps: list[Step] = []
        self.total = 0.0
        self._stretch: int | None = None
        self._step_began = self._requested = self._marked = self._began = 0.0
        self._batches = self._skip = 0
        self._is_whole = True

    def begin(self, warm_up: int, began: float | None = None) -> None:
        """An epoch starts, or, with no `began`, the measurement starts within one."""
        self.pause()
        self._skip, self._began = warm_up, began or 0.0
        self._marked = began or perf_counter()

    def request(self, starts_step: bool = True) -> None:
        """Where batches are drawn in groups, only the first of each starts a step."""
        if starts_step:
            self.finish_step()
        if not self._batches:
            if self._stretch is None and self._skip <= 0:
                synchronize()
                self._stretch = len(self.steps)
            self._step_began, self._is_whole = self._mark(), starts_step and not self._began
        self._requested = self._mark()

    def leave_out(self, seconds: float) -> None:
        """That much of the wait since `request` was our own work."""
        self._requested += seconds
        self._step_began += seconds

    def deliver(self) -> None:
        self.waits.append(self._mark() - (self._began or self._requested))
        self._began = 0.0
        self._batches += 1
        self._skip -= 1

    def finish_step(self) -> None:
        if self._batches:
            step = Step(self._mark() - self._step_began, sum(self.waits[-self._batches :]), self._batches)
            if self._is_whole:
                (self.early_steps if self._stretch is None else self.steps).append(step)
            self._batches = 0

    def discard_step(self) -> None:
        self._is_whole = False

    def pause(self) -> None:
        """End the stretch. Work still queued on the device belongs to its steps."""
        first, self._stretch, self._batches = self._stretch, None, 0
        if first is None or first == len(self.steps):
            return
        before = perf_counter()
        synchronize()
        after = perf_counter()
        if after - before > _NOTICEABLE_DRAIN:
            drain = after - max(self._marked, self._requested)
            share = drain / (len(self.steps) - first)
            self.steps[first:] = [step._replace(seconds=step.seconds + share) for step in self.steps[first:]]
            self.total, self._marked = self.total + drain, after

    @contextlib.contextmanager
    def stopped(self, starts_step: bool) -> Iterator[None]:
        """The time inside is not the loop's."""
        if starts_step:
            self.finish_step()
            self.pause()
        before = self._mark()
        try:
            yield
        finally:
            self._marked = perf_counter()
            self._step_began += self._marked - before

    def _mark(self) -> float:
        now = perf_counter()
        self.total += now - (self._marked or now)
        self._marked = now
        return now
