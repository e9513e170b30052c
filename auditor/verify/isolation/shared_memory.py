"""The real /dev/shm, where the run may make entries of its own and touch no other."""

from __future__ import annotations

import contextlib
import os
import sys

from loadaudit.auditor.verify.isolation.ranks import is_one_of_several_ranks
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY, remove_tree
from loadaudit.runtime.isolation.writes import CREATE, OPEN, REMOVE, Write


def is_plain_entry(write: Write) -> bool:
    """Each tensor from a worker makes such a write, which needs no resolving."""
    folder, _, name = write.path.rpartition("/")
    return folder == SHARED_MEMORY and not (write.follow or write.target) and name not in ("", ".", "..")


class SharedMemory:
    def __init__(self) -> None:
        self._own: set[str] = set()
        self._before = set(os.listdir(SHARED_MEMORY)) if is_one_of_several_ranks() and sys.platform == "linux" else None

    def admits(self, kind: str, place: str, flags: int = 0) -> bool:
        if not place.startswith(SHARED_MEMORY + "/"):
            return False
        name = place.split("/")[3]
        entry = f"{SHARED_MEMORY}/{name}"
        if name in self._own:
            if kind == REMOVE and place == entry and not os.path.isdir(entry):
                self._own.remove(name)
            return True
        if not os.path.lexists(entry):
            if place == entry and (kind == CREATE or (kind == OPEN and flags & os.O_CREAT)):
                self._own.add(name)
            return True
        return self._before is not None and name not in self._before

    def remove_own(self) -> None:
        for name in self._own.intersection(os.listdir(SHARED_MEMORY)) if self._own else ():
            with contextlib.suppress(OSError):
                remove_tree(f"{SHARED_MEMORY}/{name}")
