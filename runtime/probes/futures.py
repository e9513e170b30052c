"""Futures that failed and were passed over. The executor catches their errors, so no `except` shows it."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ..events.code import FutureDropped
from ..events.log import Tally
from ..inspection.syntax import only_tests
from ..origins import LIBRARY, USER, ErrorText, Stack, describe_error, locate, stack_of
from ..tracing.tracer import address
from .probe import Probe

_FILE = "concurrent/futures/_base.py"
_MAX_PENDING = 10_000


class Futures(Probe):
    def install(self) -> None:
        self._tally = Tally(self.log)
        self._failed: dict[int, ErrorText] = {}
        self.tracer.on_call(_FILE, "set_exception", self._fails)
        self.tracer.on_call(_FILE, "__get_result", self._is_raised)
        self.tracer.on_call(_FILE, "exception", self._is_asked)

    def forked(self) -> None:
        self._failed = {}
        self._tally.clear()

    def flush(self) -> None:
        self._tally.flush()

    def _fails(self, frame: FrameType) -> None:
        error = frame.f_locals["exception"]
        if isinstance(error, Exception) and self.context.is_loading and len(self._failed) < _MAX_PENDING:
            self._failed[address(frame.f_locals["self"])] = describe_error(error)

    def _is_raised(self, frame: FrameType) -> None:
        self._failed.pop(address(frame.f_locals["self"]), None)

    def _is_asked(self, frame: FrameType) -> Any:
        future, caller = address(frame.f_locals["self"]), frame.f_back

        def answered(frame: FrameType, result: object) -> None:
            error = self._failed.pop(future, None)
            is_theirs = caller is not None and locate(caller.f_code.co_filename)[1] in (USER, LIBRARY)
            if error and caller and is_theirs and self.context.is_loading and only_tests(caller, "exception"):
                self._drop(error, stack_of(caller))

        return answered

    def epoch_ended(self, complete: bool) -> None:
        """After an early stop, the consumer may only not have come to them yet."""
        failed, self._failed = self._failed, {}
        for error in failed.values() if complete and not self.session.plan.is_command else ():
            self._drop(error, ())

    def _drop(self, error: ErrorText, passed_over: Stack) -> None:
        self._tally.add((error.type, error.stack[:1], passed_over[:1]), lambda: FutureDropped(error, passed_over))
