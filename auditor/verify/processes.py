"""Find and end every process of a run."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import psutil

from loadaudit.runtime.plan import RUN_VARIABLE

# These remove semaphores and shared memory once their clients are dead, and then end by themselves.
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")
_CLEANER_PATIENCE = 1.5
INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def members(folder: str, known: Iterable[psutil.Process] = ()) -> list[psutil.Process]:
    """By the variable that they inherit, since ranks leave the process group and orphans leave the tree."""
    found = set(known)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(RUN_VARIABLE) == folder:
                found.add(process)
    for process in list(found):
        with contextlib.suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return [process for process in found if is_alive(process)]


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def process_of(thread: int) -> int:
    """On Linux."""
    return _status_number(thread, b"Tgid:")


def parent_of(thread: int) -> int:
    """On Linux. 0 for a process that has none."""
    return _status_number(thread, b"PPid:")


def _status_number(thread: int, label: bytes) -> int:
    with open(f"/proc/{thread}/status", "rb") as file:
        for line in file:
            if line.startswith(label):
                return int(line.split()[1])
    raise ProcessLookupError(thread)


def name_of(pid: int) -> str:
    """Empty once it has ended."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).name()
    return ""


def command_of(pid: int) -> list[str]:
    """Empty once it has ended."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def working_directory(pid: int) -> str:
    try:
        return psutil.Process(pid).cwd()
    except psutil.Error as error:
        raise ProcessLookupError(pid) from error


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _is_cleaner(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(name in word for word in process.cmdline() for name in _CLEANERS)
    return False


def end_all(folder: str, known: Callable[[], Iterable[psutil.Process]] = list, sparing: int = 0) -> None:
    """All are stopped first, so that none sees another die and reacts. `sparing` is a pid."""
    stopped: list[psutil.Process] = []

    def living() -> list[psutil.Process]:
        return [each for each in members(folder, [*known(), *stopped]) if each.pid != sparing]

    while fresh := [each for each in living() if each not in stopped and not _is_cleaner(each)]:
        send(fresh, signal.SIGSTOP)
        stopped += fresh
    send(stopped, signal.SIGKILL)
    for patience in (_CLEANER_PATIENCE, 10):
        deadline = time.monotonic() + patience
        left = living()
        while any(map(is_alive, left)) and time.monotonic() < deadline:
            time.sleep(0.01)
        send(filter(is_alive, left), signal.SIGKILL)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut the clean-up short."""
    numbers = INTERRUPTIONS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
