"""Find and end every process of a run.

Run as a module, it is the janitor: it cleans up if the supervisor dies before it could.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from loadaudit.runtime.events import SUFFIX
from loadaudit.runtime.plan import RUN_VARIABLE

if TYPE_CHECKING:
    import psutil

# These remove semaphores and shared memory once their clients are dead, and then end by themselves.
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")
_CLEANER_PATIENCE = 1.5


def members(folder: str, known: Iterable[psutil.Process] = ()) -> list[psutil.Process]:
    """By the variable that they inherit, since ranks leave the process group and orphans leave the tree."""
    import psutil

    found = set(known)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            # A fork of a test shows the environment that it started with, but has its event file open.
            log = os.path.join(folder, f"{process.pid}{SUFFIX}")
            writes_events = os.path.exists(log) and any(each.path == log for each in process.open_files())
            if writes_events or process.environ().get(RUN_VARIABLE) == folder:
                found.add(process)
    for process in list(found):
        with contextlib.suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return [process for process in found if is_alive(process)]


def is_alive(process: psutil.Process) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def send(processes: Iterable[psutil.Process], number: int) -> None:
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _is_cleaner(process: psutil.Process) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return any(name in word for word in process.cmdline() for name in _CLEANERS)
    return False


def end_all(folder: str, known: Iterable[psutil.Process] = ()) -> set[str]:
    """Returns the files that were open for writing. All are stopped first, so that none sees another die and reacts."""
    import psutil

    stopped: list[psutil.Process] = []
    while fresh := [
        each for each in members(folder, [*known, *stopped]) if each not in stopped and not _is_cleaner(each)
    ]:
        send(fresh, signal.SIGSTOP)
        stopped += fresh
    writing: set[str] = set()
    for process in stopped:
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            writing.update(each.path for each in process.open_files() if getattr(each, "mode", "r") != "r")
    send(stopped, signal.SIGKILL)
    for patience in (_CLEANER_PATIENCE, 10):
        deadline = time.monotonic() + patience
        left = members(folder, stopped)
        while any(map(is_alive, left)) and time.monotonic() < deadline:
            time.sleep(0.01)
        send(filter(is_alive, left), signal.SIGKILL)
    return writing


if __name__ == "__main__":
    while os.getppid() == int(sys.argv[2]):
        time.sleep(0.1)
    end_all(sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
