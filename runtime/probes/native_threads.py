"""Threads of native libraries that work while a worker fetches."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Any

from ..events.resources import NativeThreads
from ..families.fetching import Reading
from .probe import Probe

_WATCHED_FETCHES = 16
_BUSY_SHARE = 0.1


class NativePools(Probe):
    def install(self) -> None:
        self.forked()

    def forked(self) -> None:
        self._before: dict[int, int] = {}
        self._used: dict[int, int] = {}
        self._was_there: set[int] = set()
        self._own = self._started = 0
        self._event = NativeThreads(0)

    def _is_watched(self, reading: Reading) -> bool:
        return reading.reader.worker is not None and reading.reader.epoch == 1 and reading.fetches <= _WATCHED_FETCHES

    def fetch_starts(self, reading: Reading) -> None:
        if self._is_watched(reading):
            self._before, self._started = native_threads(), time.thread_time_ns()
            if reading.fetches == 1:
                self._was_there = set(self._before)

    def collated(self, reading: Reading, batch: Any) -> None:
        """A pool that `worker_init_fn` brought up, only to limit it, spins for a moment and does no work."""
        if not self._is_watched(reading):
            return
        self._own += time.thread_time_ns() - self._started
        for thread, used in native_threads().items():
            if thread not in self._was_there:
                self._used[thread] = self._used.get(thread, 0) + used - self._before.get(thread, 0)
        self._event.busy = sum(used > _BUSY_SHARE * self._own for used in self._used.values())
        self.log.revise(self._event)


def native_threads() -> dict[int, int]:
    """Their CPU time, in nanoseconds."""
    pythons = {os.getpid(), *(each.native_id for each in threading.enumerate())}
    found = {}
    with contextlib.suppress(OSError):
        for thread in set(map(int, os.listdir("/proc/self/task"))) - pythons:
            with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb") as file:
                found[thread] = int(file.read().split()[0])
    return found
