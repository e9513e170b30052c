"""The last words of a process or a thread that dies."""

from __future__ import annotations

import sys
from types import FrameType

from ..events.code import Exiting, ThreadDied
from ..events.log import Tally
from ..inspection.bytecode import Line
from ..origins import describe_error, stack_of
from .probe import Probe


class Exits(Probe):
    def install(self) -> None:
        self._deaths = Tally(self.log)
        self.tracer.on_words(("_exit", "kill", "abort", "raise_signal"), self._may_exit)
        self.tracer.on_call("threading.py", "invoke_excepthook", self._thread_dies)

    def _may_exit(self, frame: FrameType, line: Line) -> None:
        if line.names & {"_exit", "abort", "raise_signal", "getpid"}:
            self.session.flush()
            self.log.write(Exiting(stack_of(frame)))

    def _thread_dies(self, frame: FrameType) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, Exception):
            described = describe_error(error)
            self._deaths.add(described.stack, lambda: ThreadDied(described))
