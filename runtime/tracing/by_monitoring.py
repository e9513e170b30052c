"""Tracing from Python 3.12. A line that has told all that it can is switched off, and then costs nothing."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from ..origins import LIBRARY, USER, locate
from .tracer import COUNTED_RUNS, Function, Tracer, address

_monitoring: Any = getattr(sys, "monitoring", None)
# Debuggers, coverage tools and profilers have numbers of their own.
_FREE_TOOLS = (4, 3)


class _Thread(threading.local):
    paused = False


class _Switches:
    """Which of a code object's events are on."""

    def __init__(self) -> None:
        self.events = 0
        self.has_muted_lines = False
        self.lines_before_muting = 0


class MonitoringTracer(Tracer):
    def __init__(self, on_failure: Callable[[Callable[..., Any], Exception], None]) -> None:
        super().__init__(on_failure)
        self._thread = _Thread()
        self._tool = next(tool for tool in _FREE_TOOLS if _monitoring.get_tool(tool) is None)
        _monitoring.use_tool_id(self._tool, "loadaudit")
        events = _monitoring.events
        self._everywhere = events.PY_START | events.PY_RESUME | events.RAISE | events.PY_UNWIND
        self._leaving = events.PY_RETURN | events.PY_YIELD
        for event, callback in (
            (events.PY_START, self._on_start),
            (events.PY_RESUME, self._on_start),
            (events.LINE, self._on_line),
            (events.RAISE, self._on_raise),
            (events.PY_RETURN, self._on_return),
            (events.PY_YIELD, self._on_return),
            (events.PY_UNWIND, self._on_unwind),
        ):
            _monitoring.register_callback(self._tool, event, callback)

    def start(self) -> None:
        self.active = True
        self._switch_all()

    def stop(self) -> None:
        self.active = False
        self._switch_all()

    def _switch_all(self) -> None:
        _monitoring.set_events(self._tool, self._everywhere if self.active else 0)
        for function in list(self.functions.values()):
            if function.backend and function.backend.events:
                _monitoring.set_local_events(self._tool, function.code, function.backend.events if self.active else 0)

    @property
    def follows_this_thread(self) -> bool:
        return self.active and not self._thread.paused

    def recover(self) -> bool:
        return bool(_monitoring.get_tool(self._tool) == "loadaudit" and _monitoring.get_events(self._tool))

    @contextlib.contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        before, self._thread.paused = self._thread.paused, not on
        try:
            yield
        finally:
            self._thread.paused = before

    def forked(self) -> None:
        super().forked()
        _monitoring.restart_events()

    def _add_events(self, function: Function, events: int) -> None:
        switches = function.backend = function.backend or _Switches()
        if self.active and events & ~switches.events:
            switches.events |= events
            _monitoring.set_local_events(self._tool, function.code, switches.events)

    def _on_start(self, code: CodeType, offset: int) -> Any:
        key = address(code)
        if key in self._ignored:
            return _monitoring.DISABLE
        if self._thread.paused and (key in self.functions or locate(code.co_filename)[1] in (USER, LIBRARY)):
            return None
        function = self.functions.get(key) or self._guarded(self._learn, code)
        if function is None or self._thread.paused:
            return None
        if not function.was_called or function.backend is None:
            function.was_called = True
            lines = _monitoring.events.LINE if function.is_users or function.watched else 0
            self._add_events(function, lines | (self._leaving if function.hooks else 0))
        function.calls_left -= 1
        self._called(sys._getframe(1), function)
        return None if function.hooks or (function.is_users and function.calls_left > 0) else _monitoring.DISABLE

    def _on_line(self, code: CodeType, number: int) -> Any:
        if self._thread.paused:
            return None
        function = self.functions[address(code)]
        self._line(sys._getframe(1), function, number)
        switches = function.backend
        switches.lines_before_muting -= 1
        if number not in function.quiet or switches.lines_before_muting > 0:
            return None
        if any(frame.f_code is code for frame in list(self._handling)):
            return None
        switches.has_muted_lines = True
        return _monitoring.DISABLE

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        function = self.functions.get(address(code))
        if not function or not function.sees_errors or self._thread.paused:
            return
        if self._raised(sys._getframe(1), function, error):
            if function.backend and function.backend.has_muted_lines:
                # Switching an event off and on again brings back the places that were disabled.
                function.backend.has_muted_lines, function.backend.events = False, 0
                _monitoring.set_local_events(self._tool, code, 0)
            self._add_events(function, _monitoring.events.LINE | self._leaving)
            function.backend.lines_before_muting = COUNTED_RUNS

    def _on_return(self, code: CodeType, offset: int, value: Any) -> None:
        if self._handling or self._returning:
            self._left(sys._getframe(1), value, normally=True)

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._handling or self._returning:
            self._left(sys._getframe(1), None, normally=False)
