"""Open descriptors and StreamWrappers, by the line that opened them."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import warnings
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.resources import Group, LeftToCollector, ResourceSnapshot
from ..inspection.bytecode import Line
from ..inspection.descriptors import Opening, descriptors, path_of
from ..inspection.reach import descriptor_of
from ..origins import USER, Stack, is_through_torch, locate, stack_of
from .probe import Probe

# These open from native code, with no audit event.
_NATIVE_OPENERS = (
    "File", "ParquetFile", "VideoCapture", "VideoReader", "SoundFile", "Dataset", "open", "open_file", "memory_map",
    "memmap", "mmap", "dup", "pipe", "Pipe", "Popen",
)  # fmt: skip
_NOT_DATA = ("/proc/", "/memfd:", "/dev/shm/sem", "/dev/shm/pym", "/dev/nvidia")


class Streams(Probe):
    def install(self) -> None:
        self._openings = self.context.openings
        self._wrappers: weakref.WeakKeyDictionary[Any, Stack] = weakref.WeakKeyDictionary()
        self._unclosed = Tally(self.log)
        self.forked()
        self.session.on_audit("open", self._audited_open)
        self.session.on_audit("sqlite3.connect", lambda path: self._audited_open(path, None, 0))
        self.session.on_audit("socket.__new__", self._audited_socket)
        self.tracer.on_words(_NATIVE_OPENERS, self._may_open)
        self.tracer.on_call("datapipes/utils/common.py", "__init__", self._wrapper_made)
        self._catch_resource_warnings()

    def forked(self) -> None:
        self._unclosed.clear()
        self._wrappers.clear()
        self._inherited = {(descriptor, status.st_ino) for descriptor, status in descriptors()}

    def flush(self) -> None:
        self._unclosed.flush()

    def _catch_resource_warnings(self) -> None:
        show = warnings._showwarnmsg  # type: ignore[attr-defined]

        def showing(message: warnings.WarningMessage) -> None:
            if message.category is not ResourceWarning:
                show(message)
            elif (descriptor := descriptor_of(message.source)) is not None and self.tracer.active:
                stack = self._openings.of(descriptor).stack
                if stack:
                    self._unclosed.add(stack, lambda: LeftToCollector(stack, self.context.is_loading))

        warnings._showwarnmsg = showing  # type: ignore[attr-defined]
        warnings.filterwarnings("always", message="unclosed file", category=ResourceWarning)

    def _audited_open(self, path: Any, mode: Any, flags: Any) -> None:
        if self.tracer.follows_this_thread and isinstance(path, (str, bytes, os.PathLike)):
            with contextlib.suppress(OSError, RecursionError, ValueError):
                self._openings.expect_file(os.path.abspath(os.fsdecode(path)), sys._getframe(2))

    def _audited_socket(self, *arguments: Any) -> None:
        if self.tracer.follows_this_thread:
            self._openings.expect("torch" if is_through_torch(sys._getframe(1)) else "socket", sys._getframe(1))

    def _may_open(self, frame: FrameType, line: Line) -> None:
        if locate(frame.f_code.co_filename)[1] == USER:
            pipes = line.names & {"pipe", "Popen"}
            self._openings.expect("pipe" if pipes else "", frame, 2 if pipes else 1)

    def _wrapper_made(self, frame: FrameType) -> None:
        self._wrappers[frame.f_locals["self"]] = stack_of(frame)

    def _open_now(self) -> Iterator[tuple[str, Opening, str]]:
        for descriptor, status in descriptors():
            if (descriptor, status.st_ino) in self._inherited:
                continue
            opening, path = self._openings.by_number.get(descriptor), path_of(descriptor)
            if path.startswith("/dev/shm/torch_"):
                yield "shared tensor", Opening((), ""), path
            elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) or stat.S_ISCHR(status.st_mode):
                if not path.startswith((self.session.folder, *_NOT_DATA)):
                    yield "file", self._openings.of(descriptor), path or str(status.st_ino)
            elif opening and opening.path == ("socket" if stat.S_ISSOCK(status.st_mode) else "pipe") and opening.stack:
                yield opening.path, opening, opening.path
        for wrapper, stack in list(self._wrappers.items()):
            own = vars(wrapper)
            if not own.get("closed", True) and not getattr(own.get("file_obj"), "closed", False):
                parent = own.get("parent_stream")
                parent_stack = self._wrappers.get(parent, ()) if parent is not None else ()
                kind = "archive member" if parent_stack else "StreamWrapper"
                yield kind, Opening((*parent_stack[:1], *stack), ""), f"wrapper {id(wrapper)}"

    def snapshot(self, snapshot: ResourceSnapshot) -> None:
        groups: dict[tuple[str, Stack, bool], list[str]] = {}
        for kind, opening, name in self._open_now():
            groups.setdefault((kind, opening.stack, opening.from_factory), []).append(name)
        snapshot.streams = [
            Group(kind, stack, len(names), names[-1], len(set(names)), from_factory)
            for (kind, stack, from_factory), names in groups.items()
        ]
        snapshot.descriptors = sum(1 for _ in descriptors())

    def leftovers(self) -> int:
        return sum(bool(opening.stack) and not opening.from_factory for _, opening, _ in self._open_now())
