"""Errors that are caught and go no further."""

from __future__ import annotations

import ast
from types import FrameType, FunctionType

from ..events.code import ErrorHandled, StopInGetitem
from ..events.log import Tally
from ..families.fetching import Reading
from ..inspection.bytecode import lines_of
from ..inspection.syntax import calls_at, value_of
from ..origins import blamable, locate, message_of, raised_through, stack_of
from ..tracing.tracer import address
from .probe import Probe

_HARMLESS_NAMES = {"isinstance", "time", "sleep"}


class Errors(Probe):
    def install(self) -> None:
        self._tally = Tally(self.log)
        self.tracer.on_error, self.tracer.on_handled = self._raised, self._handled

    def forked(self) -> None:
        self._tally.clear()

    def flush(self) -> None:
        self._tally.flush()

    def fetch_starts(self, reading: Reading) -> None:
        self.context.openings.latest_file = ""

    def _raised(self, frame: FrameType, error: BaseException) -> None:
        if isinstance(error, StopIteration) and frame.f_code.co_name in ("__getitem__", "__getitems__"):
            stack = blamable(reversed(raised_through(error))) or stack_of(frame)
            self._tally.add((address(frame.f_code), frame.f_lineno), lambda: StopInGetitem(stack))

    def _handled(self, frame: FrameType, error: BaseException, lines: list[int]) -> None:
        def first() -> ErrorHandled:
            return ErrorHandled(
                path=locate(frame.f_code.co_filename)[0],
                lines=lines,
                stack=stack_of(frame),
                raised=blamable(reversed(raised_through(error))),
                bases=[cls.__name__ for cls in type(error).__mro__],
                message=message_of(error),
                loading=loading,
                inert_callback=_calls_only_inert_functions(frame, lines),
                index=index_being_fetched(frame),
                file="" if file.endswith((".py", ".pyc")) else file,
            )

        loading, file = self.context.is_loading, self.context.openings.latest_file
        self._tally.add((address(frame.f_code), tuple(lines), type(error).__name__, loading), first)


def index_being_fetched(frame: FrameType | None) -> int | None:
    while frame:
        if frame.f_code.co_filename.endswith("_utils/fetch.py"):
            index = frame.f_locals.get("idx", frame.f_locals.get("possibly_batched_index"))
            return index if type(index) is int else None
        frame = frame.f_back
    return None


def _calls_only_inert_functions(frame: FrameType, lines: list[int]) -> bool:
    """As webdataset's `ignore_and_continue`: a callback that names nothing can do nothing with the error."""
    compiled = lines_of(frame.f_code)
    if not any("CALL" in name for line in lines if line in compiled for name in compiled[line].operations):
        return False  # This spares parsing the file, in each worker of each epoch.
    calls: list[ast.Call] = [call for line in lines for call in calls_at(frame.f_code.co_filename, line)]
    functions = [value_of(call.func, frame) for call in calls]
    codes = [each.__code__ for each in functions if type(each) is FunctionType]
    return bool(codes) and all(set(code.co_names) <= _HARMLESS_NAMES and not code.co_freevars for code in codes)
