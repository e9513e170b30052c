"""How long a thread has run, and how long it has waited for a core."""

from __future__ import annotations

import contextlib
from typing import NamedTuple


class ThreadTimes(NamedTuple):
    """In seconds."""

    running: float = 0
    queued: float = 0

    def since(self, earlier: ThreadTimes) -> ThreadTimes:
        return ThreadTimes(self.running - earlier.running, self.queued - earlier.queued)


def times_of(thread: int | None = None) -> ThreadTimes:
    """By its native id, or else of the caller. Zero where the kernel does not tell."""
    folder = f"/proc/self/task/{thread}" if thread else "/proc/thread-self"
    with contextlib.suppress(OSError), open(f"{folder}/schedstat", "rb") as file:
        return ThreadTimes(*(int(each) / 1e9 for each in file.read().split()[:2]))
    return ThreadTimes()
