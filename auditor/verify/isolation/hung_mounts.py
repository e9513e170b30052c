"""Find the mounts whose server has stopped answering, so that making a view never waits for one."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time

from loadaudit.auditor.system import mounts
from loadaudit.auditor.verify.launch import fork

_PATIENCE = 2.0
"""A mount that is only slower than this can still be read in the run. Only writes to it are lost."""


def find() -> tuple[str, ...]:
    """Their mount points. One that answers with an error, as a stale one does, counts too."""
    points = [point for point, mount in mounts.table().items() if mount.has_server]
    if not points:
        return ()
    answers, told = os.pipe()
    asker = fork(lambda: _ask(points, told))
    os.close(told)
    try:
        answered = _read_numbers(answers)
    finally:
        os.close(answers)
        os.kill(asker, signal.SIGKILL)
        # Not even that ends a process whose request a FUSE daemon has taken.
        threading.Thread(target=os.waitpid, args=(asker, 0), daemon=True).start()
    return tuple(point for number, point in enumerate(points) if number not in answered)


def _ask(points: list[str], told: int) -> None:
    """In a process of its own, which keeps nothing else open, since it may never end."""
    os.closerange(0, told)
    os.closerange(told + 1, os.sysconf("SC_OPEN_MAX"))

    def ask(number: int) -> None:
        with contextlib.suppress(OSError):
            os.stat(points[number])
            os.statvfs(points[number])
            os.write(told, b"%d " % number)

    threads = [threading.Thread(target=ask, args=(number,)) for number in range(len(points))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _read_numbers(answers: int) -> set[int]:
    text, deadline = b"", time.monotonic() + _PATIENCE
    waiting = select.poll()
    waiting.register(answers, select.POLLIN)
    while waiting.poll(max(deadline - time.monotonic(), 0) * 1000) and (more := os.read(answers, 4096)):
        text += more
    return set(map(int, text.split()))
