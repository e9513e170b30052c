"""Private files that are opened in the place of real ones, where readers need write access that no view can give.

A reader of a cache or an LMDB takes a lock beside it. A GPU's tools keep their mutexes in /dev/shm.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY
from loadaudit.runtime.isolation.copying import copy_file, require_room, space_of
from loadaudit.runtime.isolation.writes import Write

_LOCKS = (".lock", "/lock.mdb", ".mdb-lock")
_NAMELESS = 0o20000000
"""The bit of `O_TMPFILE`."""


def is_lock(write: Write) -> bool:
    return write.path.endswith(_LOCKS) and write.flags & os.O_ACCMODE == os.O_RDWR


def is_nameless(write: Write) -> bool:
    """Whether it makes a file without a name, as C's `tmpfile` does, and filelock to try a folder's locks."""
    return bool(write.flags & _NAMELESS)


def attaches_to_memory(write: Write) -> bool:
    """Whether it opens an entry of /dev/shm that may exist already, as `shm_open` and `sem_open` do."""
    is_entry = os.path.dirname(write.path) == SHARED_MEMORY
    return is_entry and write.flags & os.O_ACCMODE == os.O_RDWR and not write.flags & os.O_EXCL


class StandIns:
    def __init__(self, run_folder: str, room: Callable[[], int]) -> None:
        self._folder, self._room = os.path.join(run_folder, "stand-ins"), room
        self._by_path: dict[str, str] = {}

    def for_lock(self, path: str, place: str) -> str | None:
        """`place` is where `path` leads."""
        if path not in self._by_path and os.path.isdir(os.path.dirname(place)):
            self._by_path[path] = self._new_name()
            if os.path.exists(place):
                Path(self._by_path[path]).touch()
        return self._by_path.get(path)

    def for_nameless_file(self) -> str:
        """A folder. Such a file is as good in any."""
        os.makedirs(self._folder, exist_ok=True)
        return self._folder

    def for_memory(self, path: str) -> str | None:
        if path not in self._by_path and os.path.isfile(path) and os.access(path, os.R_OK | os.W_OK):
            require_room(path, space_of(os.stat(path)), self._room())
            copy_file(path, copy := self._new_name())
            self._by_path[path] = copy
        return self._by_path.get(path)

    def remove(self, path: str) -> bool:
        """Returns whether `path` has a stand-in."""
        if path in self._by_path:
            os.unlink(self._by_path[path])
        return path in self._by_path

    def _new_name(self) -> str:
        os.makedirs(self._folder, exist_ok=True)
        return os.path.join(self._folder, str(len(self._by_path)))
