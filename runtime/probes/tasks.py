"""Live threads and child processes, by the line that started them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from ..events.resources import Group, HelperStarted, ResourceSnapshot, ThreadsLeftBehind
from ..origins import Stack, is_through_torch, stack_of
from ..tracing.tracer import OnReturn
from .native_threads import native_threads
from .probe import Probe


class _Task(NamedTuple):
    handle: Any
    """A weak reference to a thread, or a pid."""
    stack: Stack
    name: str
    pool: int | None
    """An executor adds workers as it needs them, up to a bound, so all of its workers count as one."""


class Tasks(Probe):
    def install(self) -> None:
        self._tasks: list[_Task] = []
        self._running_threads: list[_Task] = []
        self._native_threads = 0
        os.register_at_fork(before=self._forking)
        self.tracer.on_call("threading.py", "start", self._thread_starts)
        self.tracer.on_call("multiprocessing/process.py", "start", lambda frame: self._process_started)
        self.tracer.on_call("subprocess.py", "_execute_child", lambda frame: self._process_started)

    def forked(self) -> None:
        started = [task.stack for task in self._running_threads if task.stack]
        if started or self._native_threads:
            self.log.write(ThreadsLeftBehind(list(dict.fromkeys(started)), self._native_threads))
        self._tasks, self._running_threads = [], []

    def _forking(self) -> None:
        self._native_threads = len(native_threads())
        self._running_threads = [
            task for task in self._tasks if not isinstance(task.handle, int) and _is_alive(task.handle)
        ]

    def _thread_starts(self, frame: FrameType) -> OnReturn | None:
        # torch's own threads live and die with its workers, which are counted.
        return None if is_through_torch(frame) else self._thread_started

    def _thread_started(self, frame: FrameType, result: None) -> None:
        thread = frame.f_locals["self"]
        self._add(weakref.ref(thread), thread.name, frame)

    def _process_started(self, frame: FrameType, result: None) -> None:
        process = frame.f_locals["self"]
        if process.pid:
            self._add(process.pid, getattr(process, "name", "a subprocess"), frame)

    def _add(self, handle: Any, name: str, frame: FrameType) -> None:
        caller = frame.f_back
        by_pool = caller and caller.f_code.co_name in ("_adjust_thread_count", "_spawn_process")
        if (self.context.is_loading or self.session.is_building) and len(self._tasks) < 8:
            self.log.write(HelperStarted(is_process=isinstance(handle, int)))
        self._tasks.append(
            _Task(handle, stack_of(frame), name, id(caller.f_locals["self"]) if caller and by_pool else None)
        )

    def _alive(self) -> list[_Task]:
        known = len(self._tasks)
        self._tasks[:known] = [task for task in self._tasks[:known] if _is_alive(task.handle)]
        return self._tasks

    def _groups(self, kind: type) -> Iterator[Group]:
        groups: dict[Stack, list[_Task]] = {}
        for task in self._alive():
            if isinstance(task.handle, kind):
                groups.setdefault(task.stack, []).append(task)
        for stack, tasks in groups.items():
            units = len({task.pool or id(task) for task in tasks})
            yield Group("pool" if tasks[0].pool else "", stack, units, tasks[-1].name)

    def snapshot(self, snapshot: ResourceSnapshot) -> None:
        snapshot.threads, snapshot.processes = list(self._groups(weakref.ref)), list(self._groups(int))

    def leftovers(self) -> int:
        return len(self._alive())


def _is_alive(handle: Any) -> bool:
    if not isinstance(handle, int):
        thread = handle()
        return thread is not None and thread.is_alive()
    try:
        os.kill(handle, 0)
        # Asks whether it has ended, and leaves the reaping to its owner.
        return not hasattr(os, "waitid") or os.waitid(os.P_PID, handle, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return True  # The fork server's child.
    except OSError:
        return False
