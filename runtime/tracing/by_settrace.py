"""Tracing before Python 3.12. A line cannot be switched off alone, so a hot function is followed only in part."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .tracer import Function, Tracer, address

# How many runs of quiet lines a function is followed for. After that, each call gets only a few.
_QUIET_LINES, _QUIET_LINES_IF_SUSPECT, _QUIET_LINES_PER_CALL = 100_000, 1_000_000, 100
_RETURN = dis.opmap.get("RETURN_VALUE")
_YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "RESUME")}
# Python writes a frame's variables back after each trace call, which would undo another thread's `nonlocal` writes.
# Reading `f_locals` last renews them, and no thread can switch in between. From 3.11, only frames that were read count.
_ALWAYS_WRITES_BACK = sys.version_info < (3, 11)

TraceFunction = Callable[[FrameType, str, Any], Any]


@functools.cache
def _repeat_refused_installs() -> None:
    """Python refuses `sys.settrace` while another thread is inside it, and our audit hook lets threads switch there.

    A thread that is just starting dies of that, such as the one through which a worker hands over its tensors. The
    refusal clears Python's flag, so the next attempt succeeds.
    """
    original = sys.settrace

    @functools.wraps(original)
    def settrace(function: Any, /) -> None:
        while True:
            try:
                return original(function)
            except RuntimeError as error:
                if "another trace function is being installed" not in str(error):
                    raise

    sys.settrace = settrace


class SettraceTracer(Tracer):
    def __init__(self, on_failure: Callable[[Callable[..., Any], Exception], None]) -> None:
        super().__init__(on_failure)
        _repeat_refused_installs()
        self._trace = _renewing(self._on_call) if _ALWAYS_WRITES_BACK else self._on_call

    def start(self) -> None:
        self.active = True
        threading.settrace(self._trace)
        sys.settrace(self._trace)

    def stop(self) -> None:
        self.active = False
        threading.settrace(None)
        if self.follows_this_thread:
            sys.settrace(None)

    @property
    def follows_this_thread(self) -> bool:
        return sys.gettrace() is self._trace

    def recover(self) -> bool:
        if sys.gettrace() is None:
            sys.settrace(self._trace)  # A RecursionError uninstalls a trace function.
        return self.follows_this_thread

    @contextlib.contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self._trace if on and self.active else None)
        try:
            yield
        finally:
            sys.settrace(before if self.active or before is not self._trace else None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self.active:
            sys.settrace(None)
            return None
        code = frame.f_code
        if (key := address(code)) in self._ignored:
            return None
        function = self.functions.get(key) or self._guarded(self._learn, code)
        if function is None:
            return None
        function.was_called = True
        function.calls_left -= 1
        follows_lines = bool(function.watched) or (
            function.is_users and (function.calls_left > 0 or function.names_errors)
        )
        function.was_cut_short |= function.is_users and not follows_lines
        if not (follows_lines or function.hooks or function.sees_errors):
            frame.f_trace = None
            return None
        self._called(frame, function)
        follower = function.backend = function.backend or _Follower(self, function)
        follower.lines_left = max(follower.lines_left, _QUIET_LINES_PER_CALL)
        frame.f_trace_lines = follows_lines or frame in self._handling
        return follower.trace

    def on_event(self, frame: FrameType, function: Function, event: str, argument: Any) -> None:
        if event == "line":
            self._line(frame, function, frame.f_lineno)
        elif event == "return":
            handling = self._handling.get(frame)
            operation = function.code.co_code[frame.f_lasti] if handling else None
            yields = handling is not None and operation in _YIELDS and frame.f_lasti != handling.offset
            self._left(frame, argument, normally=operation == _RETURN or yields)
        elif function.sees_errors and self._raised(frame, function, argument[1]):
            frame.f_trace_lines = True


class _Follower:
    """The trace function of one code object's frames."""

    def __init__(self, tracer: SettraceTracer, function: Function) -> None:
        is_suspect = function.watched or function.names_errors
        self.lines_left = _QUIET_LINES_IF_SUSPECT if is_suspect else _QUIET_LINES
        quiet, shares_variables = function.quiet, function.code.co_freevars or function.code.co_cellvars

        def trace(frame: FrameType, event: str, argument: Any) -> None:
            if not tracer.active:
                sys.settrace(None)
            elif event == "line" and frame.f_lineno in quiet and frame not in tracer._handling:
                self.lines_left -= 1
                if self.lines_left < 0:
                    frame.f_trace_lines, function.was_cut_short = False, True
            else:
                tracer.on_event(frame, function, event, argument)

        self.trace: TraceFunction = _renewing(trace) if shares_variables else trace


def _renewing(trace: TraceFunction) -> TraceFunction:
    def renewing(frame: FrameType, event: str, argument: Any) -> Any:
        code, result = frame.f_code, trace(frame, event, argument)
        if code.co_freevars or code.co_cellvars:
            frame.f_locals  # noqa: B018
        return result

    return renewing
