"""Which threads write what the whole process shares."""

from __future__ import annotations

import threading
from types import FrameType, ModuleType
from typing import Literal

from .. import shared_flags
from ..events.code import ThreadWrote
from ..events.log import Tally
from ..inspection.bytecode import Line
from ..origins import USER, locate, stack_of
from .probe import Probe


class WorkerIdentity(Probe):
    def install(self) -> None:
        self._writes = Tally(self.log)
        self.tracer.on_words(("_worker_info", "seed", "manual_seed"), self._may_write)
        self.tracer.on_call("_utils/worker.py", "_worker_loop", lambda frame: self._note("identity", frame))

    def forked(self) -> None:
        self._writes.clear()

    def _may_write(self, frame: FrameType, line: Line) -> None:
        # A snapshot would miss it: the identity is often reset before the first batch arrives.
        if "_worker_info" in line.stores or {"_worker_info", "setattr"} <= line.names:
            if _names_torch(frame, line):
                self._note("identity", frame)
        elif "_worker_info" not in line.names and locate(frame.f_code.co_filename)[1] == USER:
            self._note("seed", frame)

    def _note(self, what: Literal["identity", "seed"], frame: FrameType) -> None:
        thread = threading.current_thread()
        if thread is not threading.main_thread():
            run = self.session.flags[shared_flags.ROUND]
            key = what, id(frame.f_code), frame.f_lineno, thread.name, run
            self._writes.add(key, lambda: ThreadWrote(what, thread.name, run, stack_of(frame)))


def _names_torch(frame: FrameType, line: Line) -> bool:
    """Not an attribute of the same name on a thread-local, or on some other object."""
    values = (frame.f_locals.get(name, frame.f_globals.get(name)) for name in line.names)
    return any(
        isinstance(value, ModuleType)
        and value.__name__.partition(".")[0] == "torch"
        and ("worker" in line.names or value.__name__.endswith("worker"))
        for value in values
    )
