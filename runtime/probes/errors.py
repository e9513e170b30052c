"""Errors that are caught and go no further.

A trace function sees the same events for `except: pass` and `except: raise`. They differ in whether the error is still
being handled at the next line, and in the instruction by which the frame is left.
"""

from __future__ import annotations

import dis
import sys
from types import CodeType, FrameType
from typing import Any

from ..events import Tally
from ..inspection.tracer import Follower
from ..origins import USER, locate, message_of, raised_through, stack_of, telling
from .probe import Probe

_HANDLING = {dis.opmap.get(name) for name in ("PUSH_EXC_INFO", "RERAISE", "COPY", "CLEANUP_THROW")}
_RETURNS = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}
_YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "RESUME")}
_HARMLESS_NAMES = {"isinstance", "time", "sleep"}
_MAX_LINES = 12


class Errors(Probe):
    checks = ("swallowed-exception",)

    def install(self) -> None:
        self._handled, self._stops = Tally(self.log, "handled"), Tally(self.log, "stopped")
        self.tracer.on_exception = self._raised

    def forked(self) -> None:
        self._handled.clear()
        self._stops.clear()

    def flush(self) -> None:
        self._handled.flush()
        self._stops.flush()

    def _raised(self, frame: FrameType, error: BaseException) -> Follower | None:
        code = frame.f_code
        if isinstance(error, (StopIteration, GeneratorExit)) and locate(code.co_filename)[1] != USER:
            return None
        if isinstance(error, StopIteration) and code.co_name in ("__getitem__", "__getitems__"):
            self._stops.add(
                (id(code), frame.f_lineno), stack=telling(reversed(raised_through(error))) or stack_of(frame)
            )
        raised_at, lines = frame.f_lasti, list[int]()
        called = self.tracer.callees[frame] = []

        def follow(frame: FrameType, event: str, argument: Any) -> bool:
            operation = code.co_code[frame.f_lasti]
            if event == "line" and (sys.exc_info()[1] is error or operation in _HANDLING):
                if len(lines) < _MAX_LINES and frame.f_lineno not in lines:
                    lines.append(frame.f_lineno)
                return True
            self.tracer.callees.pop(frame, None)
            goes_on = operation in _RETURNS or (operation in _YIELDS and frame.f_lasti != raised_at)
            if lines and (event == "line" or (event == "return" and goes_on)):
                self._record(frame, error, lines, called)
            return False

        return follow

    def _record(self, frame: FrameType, error: BaseException, lines: list[int], called: list[CodeType]) -> None:
        key = id(frame.f_code), tuple(lines), type(error).__name__, self.suite.is_loading
        if key in self._handled:
            self._handled.add(key)
            return
        self._handled.add(
            key,
            path=locate(frame.f_code.co_filename)[0],
            lines=lines,
            stack=stack_of(frame),
            raised=telling(reversed(raised_through(error))),
            type=type(error).__name__,
            bases=[cls.__name__ for cls in type(error).__mro__],
            message=message_of(error),
            loading=self.suite.is_loading,
            in_worker=self.session.is_child and not self.session.has_consumed,
            # As webdataset's `ignore_and_continue`: a callback that names nothing can do nothing with the error.
            inert_callback=bool(called)
            and all(set(code.co_names) <= _HARMLESS_NAMES and not code.co_freevars for code in called),
        )
