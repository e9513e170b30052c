"""Which of the user's lines ran, and which of them spent long in native code."""

from __future__ import annotations

import threading
from time import perf_counter, thread_time
from types import FrameType
from typing import Any

from ..inspection.tracer import Traced
from ..origins import locate
from .probe import Probe

_SLOW = 0.002
_FOLLOWERS = 3


class _Last(threading.local):
    place: tuple[str, int] | None = None
    time = 0.0
    calls = 0
    cpu: float | None = None
    slow: dict[str, Any] | None = None
    followers_left = 0


class Lines(Probe):
    checks = ("unraised-exception",)

    def install(self) -> None:
        self._last = _Last()
        self._slow: dict[tuple[str, int], dict[str, Any]] = {}
        self.tracer.on_user_line = self._line

    def forked(self) -> None:
        self._slow, self._last = {}, _Last()
        for traced in list(self.tracer.traced.values()):
            traced.counts.clear()

    def _line(self, frame: FrameType, traced: Traced, is_new: bool) -> None:
        last, place = self._last, (traced.code.co_filename, frame.f_lineno)
        if last.place and perf_counter() - last.time > _SLOW and self.tracer.calls == last.calls:
            # The CPU clock is a system call, so it is read only for lines that have been slow before.
            last.slow, last.followers_left = (
                self._slow.setdefault(last.place, {"cpu": 0.0, "followers": set()}),
                _FOLLOWERS,
            )
            last.slow["cpu"] += 0 if last.cpu is None else thread_time() - last.cpu
        if last.slow and last.followers_left:
            last.followers_left -= 1
            last.slow["followers"].add(place)
        if is_new:
            self.log.write("ran", path=locate(place[0])[0], line=place[1])  # At once: the process may die on it.
        last.cpu = thread_time() if place in self._slow else None
        last.place, last.calls, last.time = place, self.tracer.calls, perf_counter()

    def flush(self) -> None:
        counts: dict[str, dict[int, int]] = {}
        for traced in list(self.tracer.traced.values()):
            for line, count in list(traced.counts.items()):
                own = counts.setdefault(locate(traced.code.co_filename)[0], {})
                own[line] = max(own.get(line, 0), count)
        slow = [
            {"at": _located(place), "cpu": each["cpu"], "followers": list(map(_located, each["followers"]))}
            for place, each in list(self._slow.items())
            if each["cpu"] > _SLOW
        ]
        if counts:
            self.log.write("lines", tally=0, counts=counts, slow=slow)


def _located(place: tuple[str, int]) -> tuple[str, int]:
    return locate(place[0])[0], place[1]
