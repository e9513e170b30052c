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
from typing import Any, NamedTuple

from ..events import Tally
from ..inspection.bytecode import Line
from ..inspection.reach import descriptor_of
from ..origins import USER, Stack, is_through_torch, locate, stack_of
from .probe import Probe

# These open from native code, with no audit event.
_NATIVE_OPENERS = (
    "File", "ParquetFile", "VideoCapture", "VideoReader", "SoundFile", "Dataset", "open", "open_file", "memory_map",
    "memmap", "mmap", "dup", "pipe", "Pipe", "Popen",
)  # fmt: skip
_MAX_PATHS = 4096


class Opening(NamedTuple):
    stack: Stack
    path: str
    """Absolute; or `socket`, `pipe`, or empty for a file of unknown name."""


class Streams(Probe):
    checks = ("stream-leak", "shared-handle")

    def install(self) -> None:
        self.openings: dict[int, Opening] = {}
        self._by_path: dict[str, Stack] = {}
        self._wrappers: weakref.WeakKeyDictionary[Any, Stack] = weakref.WeakKeyDictionary()
        self._unclosed = Tally(self.log, "unclosed")
        self._inherited = {(descriptor, status.st_ino) for descriptor, status in descriptors()}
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
            elif (descriptor := descriptor_of(message.source)) is not None and (stack := self.opener_of(descriptor)):
                self._unclosed.add(stack, stack=stack, loading=self.suite.is_loading)

        warnings._showwarnmsg = showing  # type: ignore[attr-defined]
        warnings.filterwarnings("always", message="unclosed file", category=ResourceWarning)

    def _expect(self, path: str, frame: FrameType | None, count: int = 1) -> Stack:
        """An open gets the lowest free number, and its audit event comes first, so the number can be foreseen."""
        stack = stack_of(frame)
        with contextlib.suppress(OSError):
            taken = [os.dup(self.log.descriptor) for _ in range(count)]
            for descriptor in taken:
                os.close(descriptor)
                self.openings[descriptor] = Opening(stack, path)
        return stack

    def _audited_open(self, path: Any, mode: Any, flags: Any) -> None:
        if self.tracer.is_installed and isinstance(path, (str, bytes, os.PathLike)):
            with contextlib.suppress(OSError, RecursionError):
                absolute = os.path.abspath(os.fsdecode(path))
                if len(self._by_path) >= _MAX_PATHS:
                    self._by_path.clear()
                self._by_path[absolute] = self._expect(absolute, sys._getframe(1))

    def _audited_socket(self, *arguments: Any) -> None:
        if self.tracer.is_installed:
            self._expect("torch" if is_through_torch(sys._getframe(1)) else "socket", sys._getframe(1))

    def _may_open(self, frame: FrameType, line: Line) -> None:
        if locate(frame.f_code.co_filename)[1] == USER:
            pipes = line.names & {"pipe", "Popen"}
            self._expect("pipe" if pipes else "", frame, 2 if pipes else 1)

    def _wrapper_made(self, frame: FrameType) -> None:
        self._wrappers[frame.f_locals["self"]] = stack_of(frame)

    def opener_of(self, descriptor: int) -> Stack:
        opening, path = self.openings.get(descriptor), path_of(descriptor)
        if opening and opening.path.startswith("/"):
            with contextlib.suppress(OSError):
                if path in (opening.path, f"{opening.path} (deleted)") or os.path.samestat(
                    os.stat(opening.path), os.fstat(descriptor)
                ):
                    return opening.stack
        elif opening and not opening.path:
            return opening.stack
        return self._by_path.get(path, ())  # Another thread took the number, or it is a duplicate.

    def _open_now(self) -> Iterator[tuple[str, Stack, str]]:
        for descriptor, status in descriptors():
            if (descriptor, status.st_ino) in self._inherited:
                continue
            opening, path = self.openings.get(descriptor), path_of(descriptor)
            if path.startswith("/dev/shm/torch_"):
                yield "shared tensor", (), path
            elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) or stat.S_ISCHR(status.st_mode):
                if not path.startswith(
                    (self.session.folder, "/proc/", "/memfd:", "/dev/shm/sem", "/dev/shm/pym", "/dev/nvidia")
                ):
                    yield "file", self.opener_of(descriptor), path or str(status.st_ino)
            elif opening and opening.path == ("socket" if stat.S_ISSOCK(status.st_mode) else "pipe") and opening.stack:
                yield opening.path, opening.stack, opening.path
        for wrapper, stack in list(self._wrappers.items()):
            own = vars(wrapper)
            if not own.get("closed", True) and not getattr(own.get("file_obj"), "closed", False):
                parent = own.get("parent_stream")
                parent_stack = self._wrappers.get(parent, ()) if parent is not None else ()
                yield (
                    "archive member" if parent_stack else "StreamWrapper",
                    (*parent_stack[:1], *stack),
                    f"wrapper {id(wrapper)}",
                )

    def census(self, moment: str) -> dict[str, Any]:
        groups: dict[tuple[str, Stack], list[str]] = {}
        for kind, stack, name in self._open_now():
            groups.setdefault((kind, stack), []).append(name)
        streams = [
            {"kind": kind, "stack": stack, "count": len(names), "distinct": len(set(names)), "example": names[-1]}
            for (kind, stack), names in groups.items()
        ]
        return {"streams": streams, "descriptors": sum(1 for _ in descriptors())}

    def leftovers(self) -> int:
        return sum(bool(stack) for _, stack, _ in self._open_now())


def descriptors() -> Iterator[tuple[int, os.stat_result]]:
    try:
        numbers = [int(name) for name in os.listdir("/dev/fd")]
    except OSError:
        numbers = list(range(os.sysconf("SC_OPEN_MAX")))  # Listing takes a descriptor, and there is none left.
    for number in numbers:
        with contextlib.suppress(OSError):
            yield number, os.fstat(number)


def path_of(descriptor: int) -> str:
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return ""
