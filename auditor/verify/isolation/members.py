"""Tell, in the keeper, which processes belong to the run."""

from __future__ import annotations

import contextlib
import os
import sys

import psutil

from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import linux


class Members:
    """The run is the keeper's descendants. Where orphans leave the tree, they are known by a variable instead."""

    def __init__(self, run_folder: str) -> None:
        """Before the run starts."""
        self._run_folder = run_folder
        self.adopts_orphans = False
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # gVisor may not know the option.
                linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
                self.adopts_orphans = True

    def all(self) -> list[psutil.Process]:
        descendants = psutil.Process().children(recursive=True)
        if self.adopts_orphans:
            return descendants
        return list({*descendants, *processes.members(self._run_folder, descendants)})

    def has(self, thread: int) -> bool:
        """On Linux, where a process's number is also that of its first thread."""
        for _ in range(2):  # An ancestor may end while we climb, and then its children have a new parent.
            with contextlib.suppress(OSError):
                ancestor = processes.parent_of(thread)
                while ancestor not in (0, os.getpid()):
                    ancestor = processes.parent_of(ancestor)
                if ancestor or self.adopts_orphans:
                    return bool(ancestor)
                pid = processes.process_of(thread)
                return any(process.pid == pid for process in self.all())
        return False


def lineage(pid: int) -> tuple[int, ...]:
    """A process of the run and then its ancestors, as far as they live."""
    found = [pid]
    with contextlib.suppress(psutil.Error):
        while (parent := psutil.Process(found[-1]).ppid()) not in (0, 1, os.getpid()):
            found.append(parent)
    return tuple(found)
