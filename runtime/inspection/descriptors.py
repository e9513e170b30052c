"""Open descriptors, and the line that opened each."""

from __future__ import annotations

import contextlib
import dis
import inspect
import os
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from ..origins import Stack, stack_of
from ..session import Session

_MAX_PATHS = 4096
_ENTERS = {dis.opmap.get(name) for name in ("SETUP_WITH", "BEFORE_WITH")}
_FILLERS = {dis.opmap.get(name) for name in ("CACHE", "COPY", "CALL")}


class Opening(NamedTuple):
    stack: Stack
    path: str
    """Absolute; or `socket`, `pipe`, or empty for a file of unknown name."""
    from_factory: bool = False


_UNKNOWN = Opening((), "")


class Openings:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.by_number: dict[int, Opening] = {}
        self.latest_file = ""
        self._by_path: dict[str, Opening] = {}
        self._unnamed: list[int] = []

    def expect(self, path: str, frame: FrameType | None, count: int = 1) -> Opening:
        """An open gets the lowest free number, and its audit event comes first, so the number can be foreseen."""
        opening = Opening(stack_of(frame), path, self._session.is_building)
        with contextlib.suppress(OSError):
            taken = [os.dup(self._session.log.descriptor) for _ in range(count)]
            for number in taken:
                os.close(number)
                self.by_number[number] = opening
            self._unnamed = [] if path else taken
        return opening

    def expect_file(self, path: str, frame: FrameType) -> None:
        for number in self._unnamed:  # The line's open is not a native one after all.
            if self.by_number.get(number, _UNKNOWN).stack[:1] == stack_of(frame)[:1]:
                self.by_number.pop(number, None)
        self.latest_file = path
        if _closes_before_it_returns(frame):
            self.expect(path, None)
            return
        if len(self._by_path) >= _MAX_PATHS:
            self._by_path.clear()
        opening = self.expect(path, frame)
        earlier = self._by_path.get(path, opening)
        self._by_path[path] = opening if earlier.stack[:1] == opening.stack[:1] else _UNKNOWN

    def of(self, number: int) -> Opening:
        opening, path = self.by_number.get(number, _UNKNOWN), path_of(number)
        if opening.stack and opening.path.startswith("/"):
            with contextlib.suppress(OSError):
                if path.removesuffix(" (deleted)") == opening.path or os.path.samestat(
                    os.stat(opening.path), os.fstat(number)
                ):
                    return opening
        # Another thread took the number, or it is a duplicate.
        return self._by_path.get(path, _UNKNOWN if opening.path else opening)


def _closes_before_it_returns(frame: FrameType) -> bool:
    """Whether the call that runs is the subject of a `with`, in a function that cannot be left suspended."""
    code = frame.f_code
    following = (each for each in code.co_code[frame.f_lasti + 2 : frame.f_lasti + 40 : 2] if each not in _FILLERS)
    enters = next(following, -1) in {*_ENTERS, dis.opmap.get("LOAD_SPECIAL")}
    return enters and not code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR | inspect.CO_COROUTINE)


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
