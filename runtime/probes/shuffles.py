"""Whether a sampler or a stream shuffles as it goes, so that each epoch should have a new order."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.samples import Shuffled
from ..families.fetching import Reading
from ..inspection.bytecode import Line
from ..inspection.description import length_of
from ..inspection.reach import is_array
from ..inspection.syntax import called_name, calls_at, value_of
from ..origins import USER, locate, outward, stack_of
from .probe import Probe

_SHUFFLES = ("shuffle", "_shuffle", "permutation", "randperm", "permuted")
_MANY = 16


class Shuffles(Probe):
    def install(self) -> None:
        self._tally = Tally(self.log)
        self._is_in_getitem = False
        self.tracer.on_words((*_SHUFFLES, "sample"), self._may_shuffle)

    def forked(self) -> None:
        self._tally.clear()

    def flush(self) -> None:
        self._tally.flush()

    def iteration_starts(self, loader: Any) -> None:
        self._is_in_getitem = False

    def fetch_starts(self, reading: Reading) -> None:
        self._is_in_getitem = not reading.is_stream  # What is shuffled there lies within one sample.

    def collated(self, reading: Reading, batch: Any) -> None:
        self._is_in_getitem = False

    def _may_shuffle(self, frame: FrameType, line: Line) -> None:
        calls = [] if self._is_in_getitem else calls_at(frame.f_code.co_filename, frame.f_lineno)
        if (call := next((each for each in calls if _is_shuffle(each, frame)), None)) is None:
            return
        # A sampler may shuffle as the iterator is made, before any batch is asked for.
        is_starting = any(each.path.endswith("dataloader.py") for each in outward(frame))
        if self.context.is_loading or is_starting:
            size = _size_of(call, frame)
            key = self.session.reader.iterator, frame.f_code, frame.f_lineno, size and min(size, _MANY)
            self._tally.add(key, lambda: Shuffled(stack_of(frame), size))


def _size_of(call: ast.Call, frame: FrameType) -> int | None:
    """Of `shuffle(items)`, `permutation(count)` or `randperm(len(items))`."""
    argument = call.args[0] if call.args else None
    if isinstance(argument, ast.Call) and called_name(argument) == "len":
        argument = argument.args[0]
    if isinstance(argument, ast.Subscript):
        holder, key = value_of(argument.value, frame), value_of(argument.slice, frame)
        value = holder.get(key) if type(holder) is dict and type(key) in (int, str) else None
    else:
        value = value_of(argument, frame) if argument else None
    if type(value) in (list, tuple, range) or is_array(value):
        return length_of(value)
    return value if type(value) is int else None


def _is_shuffle(call: ast.Call, frame: FrameType) -> bool:
    if called_name(call) == "sample":
        takes_all = any(isinstance(each, ast.Call) and called_name(each) == "len" for each in call.args[1:])
        return takes_all or any(keyword.arg == "frac" for keyword in call.keywords)
    # A function of the user's that only has such a name shows what it does by its own lines.
    callee = getattr(value_of(call.func, frame), "__code__", None)
    return called_name(call) in _SHUFFLES and not (callee and locate(callee.co_filename)[1] == USER)
