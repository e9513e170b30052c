"""A time limit that other programs cannot use up, so that a busy machine reads as many samples as a quiet one."""

from __future__ import annotations

import time

from ..inspection.scheduling import times_of

MOST_OVERRUN = 4
"""The clock on the wall ends it at so many times its seconds."""


class Budget:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._began, self._waited = seconds, time.monotonic(), times_of().queued

    @property
    def is_spent(self) -> bool:
        spent = time.monotonic() - self._began
        if not self._seconds < spent < MOST_OVERRUN * self._seconds:
            return spent > self._seconds
        return spent - (times_of().queued - self._waited) > self._seconds
