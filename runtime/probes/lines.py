"""Which of the user's lines ran, and which of them spent long in native code."""

from __future__ import annotations

import dis
import threading
from time import perf_counter, thread_time
from types import FrameType

from ..events.code import FunctionLines, LineCounts, LineRan
from ..events.timing import SlowLine
from ..inspection.bytecode import lines_of
from ..origins import frame_at, locate
from ..tracing.tracer import Function, address
from .probe import Probe

_SLOW = 0.002
_FOLLOWERS = 3


class _Last(threading.local):
    frame = 0
    line = 0
    time = 0.0
    cpu: float | None = None
    slow: SlowLine | None = None
    followers_left = 0


class Lines(Probe):
    def install(self) -> None:
        self.forked()
        self.tracer.on_user_line.append(self._line)

    def forked(self) -> None:
        self._last = _Last()
        self._slow: dict[tuple[Function, int], SlowLine] = {}

    def _line(self, frame: FrameType, function: Function, count: int) -> None:
        last, number, code = self._last, frame.f_lineno, function.code
        if last.frame != address(frame) or function.quiet:
            last.slow = None
        elif perf_counter() - last.time > _SLOW:
            if (function, last.line) not in self._slow:
                self._slow[function, last.line] = SlowLine(frame_at(code.co_filename, last.line, code.co_name), 0, [])
            slow = self._slow[function, last.line]
            # The CPU clock is a system call, so it is read only for lines that have been slow before.
            slow.cpu += 0 if last.cpu is None else thread_time() - last.cpu
            last.slow, last.followers_left = slow, _FOLLOWERS
        if last.slow and last.followers_left:
            last.followers_left -= 1
            if number not in last.slow.followers:
                last.slow.followers.append(number)
        if count == 1:
            self.log.write(LineRan(locate(code.co_filename)[0], number))
        last.cpu = thread_time() if (function, number) in self._slow else None
        last.frame, last.line, last.time = address(frame), number, perf_counter()

    def flush(self) -> None:
        functions = [
            FunctionLines(locate(each.code.co_filename)[0], list(each.counts.items()), _unseen(each))
            for each in list(self.tracer.functions.values())
            if each.counts
        ]
        if functions:
            self.log.write(LineCounts(functions, revises=-1))
        for (function, number), slow in list(self._slow.items()):
            if slow.cpu > _SLOW:
                # A call lets the profiler in as it returns, so only a line without one hands its time on.
                line = lines_of(function.code).get(number)
                if not line or any("CALL" in name for name in line.operations):
                    slow.followers.clear()
                self.log.revise(slow)


def _unseen(function: Function) -> list[int]:
    lines = {line for _, line in dis.findlinestarts(function.code) if line} if function.was_cut_short else set()
    return sorted(lines - function.counts.keys())
