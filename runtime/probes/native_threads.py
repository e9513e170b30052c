"""Threads of native libraries that work while a worker fetches."""

from __future__ import annotations

import contextlib
import os
import statistics
import threading
import time
from typing import Any

from ..events.resources import NativeThreads
from ..families.fetching import Reading
from ..inspection.scheduling import ThreadTimes, times_of
from .probe import Probe

_WATCHED_FETCHES = 16
_BUSY_SHARE = 0.1
_SIDE_BY_SIDE = 1.25
"""Threads that want a core, on average. A thread that works while the worker waits for it competes with nothing."""


class NativePools(Probe):
    def install(self) -> None:
        self.forked()

    def forked(self) -> None:
        self._before: dict[int, ThreadTimes] = {}
        self._was_there: set[int] = set()
        self._own, self._started = ThreadTimes(), 0.0
        self._busy: list[int] = []
        self._event = NativeThreads(0)

    def _is_watched(self, reading: Reading) -> bool:
        return reading.reader.worker is not None and reading.reader.epoch == 1 and reading.fetches <= _WATCHED_FETCHES

    def fetch_starts(self, reading: Reading) -> None:
        if self._is_watched(reading):
            self._before, self._own, self._started = native_threads(), _own_times(), time.perf_counter()
            if reading.fetches == 1:
                # A pool that `worker_init_fn` brought up, only to limit it, spins for a moment and does no work.
                self._was_there = set(self._before)

    def collated(self, reading: Reading, batch: Any) -> None:
        if not self._is_watched(reading):
            return
        wall, own = time.perf_counter() - self._started, _own_times().since(self._own)
        pool = [
            times.since(self._before.get(thread, ThreadTimes()))
            for thread, times in native_threads().items()
            if thread not in self._was_there
        ]
        competes = sum(map(sum, (own, *pool))) > _SIDE_BY_SIDE * wall
        self._busy.append(sum(each.running > _BUSY_SHARE * own.running for each in pool) if competes else 0)
        # In the usual fetch: a reader's pool that works only when a file is opened costs nothing.
        self._event.busy = statistics.median_low(self._busy)
        self.log.revise(self._event)


def _own_times() -> ThreadTimes:
    """The kernel's figure for a thread that is running lags, and its clock does not."""
    return times_of()._replace(running=time.thread_time())


def native_threads() -> dict[int, ThreadTimes]:
    pythons = {os.getpid(), *(each.native_id for each in threading.enumerate())}
    with contextlib.suppress(OSError):
        return {each: times_of(each) for each in set(map(int, os.listdir("/proc/self/task"))) - pythons}
    return {}
