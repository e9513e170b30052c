"""How many items a stream takes from each of its files or datasets."""

from __future__ import annotations

import inspect
import os
import sys
from types import CodeType, FrameType
from typing import Any

from ..events.contents import SourceUsed
from ..events.log import Tally
from ..families.fetching import Reading
from ..tracing.tracer import OnReturn, address
from .datasets import name_of_source
from .probe import Probe

_MAX_SOURCES = 256
_FRAMES_TO_A_GENERATOR = 12


class Mixtures(Probe):
    """A generator's source is the file that it opened last, or else the object whose `__iter__` it is."""

    def install(self) -> None:
        self._tally = Tally(self.log)
        self.forked()
        self.tracer.on_any_call(_is_generator, self._resumed)
        self.session.on_audit("open", self._opened)

    def forked(self) -> None:
        self._tally.clear()
        self._files: dict[tuple[int, CodeType], str] = {}
        self._objects: dict[tuple[int, type], str] = {}
        self._is_in_stream = False

    def flush(self) -> None:
        self._tally.flush()

    def fetch_starts(self, reading: Reading) -> None:
        self._is_in_stream = reading.is_stream

    def collated(self, reading: Reading, batch: Any) -> None:
        self._is_in_stream = False
        if reading.reader.worker is not None and reading.fetches & (reading.fetches - 1) == 0:
            self._tally.flush()  # A worker may be killed, and its counts must then be of one moment.

    def _opened(self, path: Any, mode: Any, flags: Any) -> None:
        if not self._is_in_stream or not isinstance(path, (str, os.PathLike)) or str(path).endswith((".py", ".pyc")):
            return
        frame: FrameType | None = sys._getframe(2)
        for _ in range(_FRAMES_TO_A_GENERATOR):
            if frame is None:
                return
            if frame.f_code.co_flags & inspect.CO_GENERATOR:
                self._files[address(frame), frame.f_code] = os.path.abspath(path)
                return
            frame = frame.f_back

    def _resumed(self, frame: FrameType) -> OnReturn | None:
        return self._yielded if self._is_in_stream else None

    def _yielded(self, frame: FrameType, item: Any) -> None:
        code, key = frame.f_code, (address(frame), frame.f_code)
        if item is None:  # It has ended.
            self._files.pop(key, None)
            return
        name = self._files.get(key) or (code.co_name == "__iter__" and self._name_of(frame.f_locals.get("self")))
        if name:
            group = f"{code.co_filename}:{code.co_firstlineno}"
            self._tally.add((self.session.reader.loader, name, group), lambda: SourceUsed(name, group))

    def _name_of(self, source: Any) -> str:
        key = id(source), type(source)
        if key not in self._objects and len(self._objects) < _MAX_SOURCES:
            self._objects[key] = name_of_source(source, 0).removesuffix(" 0") + f"\0{id(source)}"
        return self._objects.get(key, "")


def _is_generator(code: CodeType, origin: str) -> bool:
    return bool(code.co_flags & inspect.CO_GENERATOR) and code.co_name != "<genexpr>"
