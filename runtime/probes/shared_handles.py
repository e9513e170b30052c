"""One file offset that several readers move."""

from __future__ import annotations

import contextlib
import os
import stat
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.resources import DrainedStreamRead, OffsetMoved
from ..families.fetching import Fetch, Reading
from ..inspection.bytecode import Line
from ..inspection.descriptors import descriptors, path_of
from ..inspection.reach import Held, attributes_of, descriptor_of, is_a
from ..origins import USER, Frame, locate, stack_of
from .probe import Probe

_WATCHED_FETCHES = 64


class SharedHandles(Probe):
    def install(self) -> None:
        self._inherited: dict[int, tuple[int, Any]] = {}
        self._held: dict[int, tuple[Held, set[int]]] = {}
        self._forks: dict[Frame, None] = {}
        self._drained = Tally(self.log)
        self.tracer.on_words(("tee", "fork", "Forker"), self._may_fork_streams)
        self.tracer.on_words(("read", "readline", "readlines"), self._may_read)

    def forked(self) -> None:
        self._drained.clear()
        self._note_open_files()

    def _note_open_files(self) -> None:
        import fcntl

        self._inherited, self._held = {}, {}
        for descriptor, status in descriptors():
            if stat.S_ISREG(status.st_mode) and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & (
                os.O_APPEND | os.O_WRONLY
            ):
                self._inherited[descriptor] = (
                    os.lseek(descriptor, 0, os.SEEK_CUR),
                    self.context.openings.by_number.get(descriptor),
                )

    def flush(self) -> None:
        self._drained.flush()

    def reading_starts(self, reading: Reading, held: list[Held]) -> None:
        if reading.reader.worker is None:
            # Workers would inherit what is open before the first epoch.
            self._note_open_files() if reading.reader.epoch == 1 else self._held.clear()
            held = held if reading.reader.epoch == 1 else []
        raw = [
            Held(f"{each.path}.{name}", value, each.value, name)
            for each in held
            for name, value in _integers(each.value)
        ]
        for each in (*held, *raw):
            descriptor = each.value if type(each.value) is int else descriptor_of(each.value)
            if descriptor in self._inherited:
                self._held.setdefault(descriptor, (each._replace(value=None), {self._inherited[descriptor][0]}))

    def fetched(self, fetch: Fetch) -> None:
        openings = self.context.openings
        for descriptor, (held, offsets) in self._held.items() if fetch.reading.fetches <= _WATCHED_FETCHES else ():
            if openings.by_number.get(descriptor) is not self._inherited[descriptor][1]:
                continue  # The worker has closed it and opened its own.
            with contextlib.suppress(OSError):
                if (offset := os.lseek(descriptor, 0, os.SEEK_CUR)) not in offsets:
                    offsets.add(offset)
                    stack = openings.of(descriptor).stack or held.lines(self.tracer.codes())
                    self.log.write(OffsetMoved(held.path, path_of(descriptor), len(offsets), stack, revises=descriptor))

    def _may_fork_streams(self, frame: FrameType, line: Line) -> None:
        if locate(frame.f_code.co_filename)[1] == USER:
            self._forks[stack_of(frame)[0]] = None

    def _may_read(self, frame: FrameType, line: Line) -> None:
        if not self._forks or locate(frame.f_code.co_filename)[1] != USER:
            return
        named = [value for name, value in frame.f_locals.items() if name in line.names]
        for value in (item for each in named for item in (each if type(each) is tuple else (each,))):
            stream = (
                value.file_obj if is_a(value, "torch.utils.data.datapipes.utils.common", "StreamWrapper") else value
            )
            if type(stream).__module__ == "_io" and _is_spent(stream):
                self._drained.add(stack_of(frame)[0], lambda: DrainedStreamRead(stack_of(frame), tuple(self._forks)))


def _integers(value: object) -> list[tuple[str, int]]:
    """Raw descriptors, as from `os.open`."""
    attributes = attributes_of(value)
    return [(name, each) for name, each in attributes.items() if type(each) is int and ("fd" in name or "desc" in name)]


def _is_spent(stream: Any) -> bool:
    with contextlib.suppress(OSError):
        return bool(stream.closed or 0 < os.fstat(stream.fileno()).st_size <= stream.tell())
    return False
