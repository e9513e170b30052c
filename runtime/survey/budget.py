"""A time limit that other programs cannot use up, so that a busy machine reads as many samples as a quiet one."""

from __future__ import annotations

import contextlib
import time

MOST_OVERRUN = 4
"""The clock on the wall ends it at so many times its seconds."""


def _seconds_waited_for_a_core() -> float:
    with contextlib.suppress(OSError, IndexError), open("/proc/self/schedstat", "rb") as file:
        return int(file.read().split()[1]) / 1e9
    return 0


class Budget:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._began, self._waited = seconds, time.monotonic(), _seconds_waited_for_a_core()

    @property
    def is_spent(self) -> bool:
        spent = time.monotonic() - self._began
        if not self._seconds < spent < MOST_OVERRUN * self._seconds:
            return spent > self._seconds
        return spent - (_seconds_waited_for_a_core() - self._waited) > self._seconds
