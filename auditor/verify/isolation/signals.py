"""Let a run's signals reach its own processes and no other."""

from __future__ import annotations

import contextlib
import errno
import os

from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation.calls import Signal
from loadaudit.auditor.verify.isolation.members import Members
from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacles
from loadaudit.runtime.isolation.writes import PROCEED, Answer

_EVERY_PROCESS = -1


def decide(call: Signal, members: Members, obstacles: Obstacles) -> Answer:
    """In the keeper."""
    if call.target in (0, call.thread) or _has_own_numbers(call.thread):
        return PROCEED  # The run has a session of its own, so no group of its holds another's process.
    if call.target == _EVERY_PROCESS:
        target, name = "every process", ""
    elif call.target < 0:
        if _is_own_group(-call.target, members):
            return PROCEED
        if not _exists(call.target):
            return errno.ESRCH
        target, name = f"process group {-call.target}", ""
    else:
        if members.has(call.target):
            return PROCEED
        if not _exists(call.target):
            return errno.ESRCH
        target, name = f"process {call.target}", processes.name_of(call.target)
    obstacles.add(Kind.SIGNAL, target, name, processes.process_of(call.thread))
    return errno.EPERM


def _has_own_numbers(thread: int) -> bool:
    """A container within the run can name no process outside it."""
    return _depth_of_namespace(thread) > _depth_of_namespace(os.getpid())


def _depth_of_namespace(thread: int) -> int:
    """A process has a number in each PID namespace that holds it. 0 where the kernel does not say, as in gVisor."""
    with open(f"/proc/{thread}/status", "rb") as file:
        for line in file:
            if line.startswith(b"NSpid:"):
                return len(line.split()) - 1
    return 0


def _is_own_group(group: int, members: Members) -> bool:
    for process in members.all():
        with contextlib.suppress(OSError):
            if os.getpgid(process.pid) == group:
                return True
    return False


def _exists(target: int) -> bool:
    try:
        os.kill(target, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
