"""Time a loop over batches.

GPU work is asynchronous, so the time spent in `next()` is not the stall, and the host may be many steps ahead. A step
lasts from the moment at which the device has finished the step before until it has finished this one. Nothing waits for
the device within a stretch of steps: each is timed on the host, and corrected when the stretch ends.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

from ..events.timing import Step
from .device_clock import DeviceClock, Marker
from .devices import synchronize, uses_gpu

# A lag or a delay below this is lost in the cost of asking the device.
_NOTICEABLE = 0.0002


class _OwnWork(NamedTuple):
    seconds: float
    ended: Marker


class _Uncorrected(NamedTuple):
    """A step that only the host has timed so far."""

    kept_in: list[Step]
    position: int
    began: Marker
    ended: Marker
    own_work: list[_OwnWork]


class Stopwatch:
    """Call `request` before each `next()` and `deliver` after it. All times are in seconds."""

    def __init__(self) -> None:
        self.waits: list[float] = []
        self.steps: list[Step] = []
        """In steady state."""
        self.early_steps: list[Step] = []
        self.total = 0.0
        self.backlog = 0.0
        """How long the latest `pause` waited for the devices."""
        self._clock: DeviceClock | None = None
        self._uncorrected: list[_Uncorrected] = []
        self._steps_in_stretch = 0
        self._boundary = Marker(0.0, [])
        """Where the present step began."""
        self._own_work: list[_OwnWork] = []
        self._step_began = self._requested = self._marked = self._began = 0.0
        self._batches = self._skip = 0
        self._is_whole, self._is_steady = True, False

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
            if self._clock is None:
                self._clock = DeviceClock()
                self._boundary = self._clock.place_marker()
            # The first step finds the device's queue empty, so nothing overlaps its loading.
            self._is_steady = self._skip <= 0 and (self._steps_in_stretch > 0 or not uses_gpu())
            self._step_began, self._is_whole = self._mark(), starts_step and not self._began
            self._own_work = []
        self._requested = self._mark()

    def leave_out(self, seconds: float) -> None:
        """That much of the wait since `request` was our own work, which has just ended."""
        self._requested += seconds
        self._step_began += seconds
        if self._clock and seconds > _NOTICEABLE:
            self._own_work.append(_OwnWork(seconds, self._clock.place_marker()))

    def deliver(self) -> None:
        self.waits.append(self._mark() - (self._began or self._requested))
        self._began = 0.0
        self._batches += 1
        self._skip -= 1

    def finish_step(self) -> None:
        if not (self._batches and self._clock):
            return
        began, self._boundary = self._boundary, self._clock.place_marker()
        if self._is_whole:
            kept_in = self.steps if self._is_steady else self.early_steps
            self._uncorrected.append(_Uncorrected(kept_in, len(kept_in), began, self._boundary, self._own_work))
            kept_in.append(Step(self._mark() - self._step_began, sum(self.waits[-self._batches :]), self._batches))
        self._batches = 0
        self._steps_in_stretch += 1

    def discard_step(self) -> None:
        self._is_whole = False

    def pause(self) -> None:
        """End the stretch, and give its steps the times that they took on the devices."""
        self.backlog = 0.0
        if self._clock and self._uncorrected:
            before = perf_counter()
            unseen = self._clock.drain()
            if (waited := perf_counter() - before) > _NOTICEABLE:
                self.backlog = waited
                self._mark()
            self._correct(self._clock, unseen)
        self._clock, self._uncorrected = None, []
        self._batches = self._steps_in_stretch = 0

    def _correct(self, clock: DeviceClock, unseen: float) -> None:
        on_host = sum(each.kept_in[each.position].seconds for each in self._uncorrected) / len(self._uncorrected)
        # Up to a step of unseen work would have overlapped the next step. Any more has piled up over the stretch.
        piled_up = max(unseen - on_host, 0) / self._steps_in_stretch
        for each in self._uncorrected:
            fell_behind = clock.lag_at(each.ended) - clock.lag_at(each.began)
            # Our own work delayed nothing if the device was still busy at its end.
            hidden = sum(work.seconds for work in each.own_work if clock.lag_at(work.ended) > _NOTICEABLE)
            step = each.kept_in[each.position]
            seconds = max(step.seconds + fell_behind + hidden + piled_up, 0)
            each.kept_in[each.position] = step._replace(seconds=seconds)

    @contextlib.contextmanager
    def stopped(self, starts_step: bool) -> Iterator[None]:
        """The time inside is not the loop's."""
        if starts_step:
            self.finish_step()
            self.pause()
        else:
            synchronize()  # Or the step's queued work would run while the clock stands.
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
