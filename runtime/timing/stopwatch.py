"""Time a loop over batches.

GPU work is asynchronous, so the time spent in `next()` is not the stall. What counts is the wall time of a window of
steps, with the device synchronised at the window's two ends and never in between.
"""

from __future__ import annotations

import sys
from time import perf_counter
from typing import Any

_NOTICEABLE_DRAIN = 0.0002


def synchronize() -> None:
    torch = sys.modules.get("torch")
    for name in ("cuda", "xpu"):
        device = getattr(torch, name, None)
        if device and device.is_initialized():
            device.synchronize()
    if torch and sys.platform == "darwin" and torch.backends.mps.is_available():
        torch.mps.synchronize()


def warm_up_for(workers: int | None, length: int) -> int:
    """How many batches of an epoch to leave out: workers deliver their first, prefetched, batches in a burst."""
    return max(1, min(max(2 * (workers or 0) + 1, 3), length // 4))


class Stopwatch:
    """Call `request` before each `next()` and `deliver` after it. All times are in seconds."""

    def __init__(self) -> None:
        self.waits: list[float] = []
        self.starts: list[float] = []
        """From the start of each epoch to its first batch."""
        self.steps: list[float] = []
        """From one request to the next, in steady state."""
        self.steady_waits: list[float] = []
        self.early_steps: list[float] = []
        self.total = 0.0
        self._window: int | None = None
        self._requested = self._marked = self._began = 0.0
        self._pending = False
        self._skip = 0

    @property
    def is_steady(self) -> bool:
        return self._window is not None

    def begin(self, warm_up: int, began: float | None = None) -> None:
        """An epoch starts, or, with no `began`, the measurement starts within one."""
        self.pause()
        self._skip, self._began = warm_up, began or 0.0
        self._marked = began or perf_counter()

    def request(self) -> None:
        self.finish_step()
        if self._window is None and self._skip <= 0:
            synchronize()
            self._window = len(self.steps)
        self._requested = self._mark()

    def deliver(self) -> None:
        now = self._mark()
        if self._began:
            self.starts.append(now - self._began)
        self.waits.append(now - (self._began or self._requested))
        self._began, self._pending = 0.0, True
        self._skip -= 1

    def finish_step(self) -> None:
        if self._pending:
            self._pending = False
            (self.steps if self.is_steady else self.early_steps).append(self._mark() - self._requested)
            if self.is_steady:
                self.steady_waits.append(self.waits[-1])

    def discard_step(self) -> None:
        self._pending = False

    def pause(self) -> None:
        """Close the window. Work still queued on the device belongs to its steps."""
        first, self._window, self._pending = self._window, None, False
        if first is None or first == len(self.steps):
            return
        before = perf_counter()
        synchronize()
        after = perf_counter()
        if after - before > _NOTICEABLE_DRAIN:
            drain = after - max(self._marked, self._requested)
            self.total += drain
            self.steps[first:] = [step + drain / (len(self.steps) - first) for step in self.steps[first:]]
            self._marked = after

    def resume(self) -> None:
        """The time since `pause` was not the loop's."""
        self._marked = perf_counter()

    def _mark(self) -> float:
        now = perf_counter()
        self.total += now - (self._marked or now)
        self._marked = now
        return now

    def record(self) -> dict[str, Any]:
        """Epochs too short to have a steady state are taken whole."""
        steady = len(self.steps) >= 3
        return {
            "batches": len(self.waits),
            "steps": self.steps if steady else [*self.early_steps, *self.steps][1:],
            "waits": self.steady_waits if steady else self.waits[1:],
            "starts": self.starts,
        }
