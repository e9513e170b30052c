"""Wait for the threads and processes that write a checkpoint in the background. A closed file may be only a part."""

from __future__ import annotations

import _thread
import contextlib
import glob
import os
import sys
import time

from ..inspection.syntax import called_name, calls_at
from ..origins import OURS, STDLIB, locate
from ..passes.draw_on import seconds_to_draw
from ..session import Session

_MARKER = "writing"
_TAKES_WORK = ("get", "recv")
_POLL, _BUSY_SECONDS = 0.01, 0.1


def follow_this_thread(session: Session) -> None:
    """Leaves a marker in the run's folder until the thread has ended, waits for its next job, or is long idle."""
    thread = _thread.get_ident()
    marker = os.path.join(session.folder, f"{_MARKER}.{thread}.{os.getpid()}")
    try:
        os.mkdir(marker)
    except FileExistsError:
        return

    clock = time.pthread_getcpuclockid(thread) if sys.platform == "linux" else time.CLOCK_PROCESS_CPUTIME_ID

    def follow() -> None:
        used, used_at = 0.0, time.monotonic()
        with contextlib.suppress(OSError):  # Its clock ends with it.
            while _is_at_work(thread) and time.monotonic() - used_at < seconds_to_draw(session.plan):
                time.sleep(_POLL)
                if time.clock_gettime(clock) - used > _BUSY_SECONDS:
                    used, used_at = time.clock_gettime(clock), time.monotonic()
        with contextlib.suppress(OSError):
            os.rmdir(marker)

    _thread.start_new_thread(follow, ())  # `threading` does not list it, so it is never taken for a leak.


def _is_at_work(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    while frame and locate(frame.f_code.co_filename)[1] in (STDLIB, OURS):
        frame = frame.f_back
    if frame is None:
        return False
    waits = (call for call in calls_at(frame.f_code.co_filename, frame.f_lineno) if called_name(call) in _TAKES_WORK)
    return all(call.args for call in waits)  # `get(key)` is a mapping's.


def wait_for_writers(session: Session, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    pattern = os.path.join(glob.escape(session.folder), f"{_MARKER}.*")
    while time.monotonic() < deadline and any(_lives(int(each.rpartition(".")[2])) for each in glob.glob(pattern)):
        session.beat()
        time.sleep(_POLL)


def _lives(pid: int) -> bool:
    """A child that has ended stays in the table until the program joins it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[0] != b"Z"
        return False
    with contextlib.suppress(OSError):
        return bool(os.getpgid(pid))
    return False
