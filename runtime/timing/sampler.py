"""Sample the stacks that are loading data, from a thread that `threading` does not list."""

from __future__ import annotations

import _thread
import os
import random
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from .. import board
from ..origins import LIBRARY, OURS, STDLIB, TORCH, USER, Frame, outward
from ..session import Session, worker_label

_INTERVAL = 0.01
# Each tick takes the GIL from the training step, so a process that is seldom loading is sampled less often.
_RESTING_INTERVAL, _MISSES_BEFORE_REST = 0.05, 10
# How long a busy thread keeps the GIL from the sampler. At the default 5 ms, short bursts of CPU would never be seen.
_SWITCH_INTERVAL = 0.0005
_LATE = 0.002
_FLUSH_EVERY = 1.0
_NOT_LOADING = {"_try_get_data", "_find_and_load", "_shutdown_workers"}
_IDLE_FILES = (
    "threading.py",
    "queue.py",
    "queues.py",
    "connection.py",
    "selectors.py",
    "synchronize.py",
    "futures/thread.py",
)


class Spot(NamedTuple):
    at: Frame
    beneath: str
    on_cpu: bool
    late: bool
    """The sampler was kept waiting by native code that held the GIL. That code may be a line or two earlier."""
    helper: bool
    """In a process that is not a DataLoader's worker."""
    loader: str
    probed: bool


class Sampler:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._spots: dict[Spot, float] = defaultdict(float)
        self._running = False
        self._load = 0.0
        """The process's CPU time for each second since the last tick."""
        self.probed: Callable[[], bool] = lambda: False
        session.on_fork.append(self._forked)
        session.on_flush.append(self.flush)
        if session.is_child:
            self.start()

    def _forked(self) -> None:
        self._spots, self._running = defaultdict(float), False
        self.start()

    def start(self) -> None:
        if not self._running:
            self._running = True
            sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_INTERVAL))
            _thread.start_new_thread(self._run, ())

    def flush(self) -> None:
        spots, self._spots = self._spots, defaultdict(float)
        if spots:
            rows = [{**spot._asdict(), "seconds": seconds} for spot, seconds in list(spots.items())]
            self._session.log.write("spots", rows=rows, **worker_label())

    def _run(self) -> None:
        shared, jitter = self._session.board, random.Random()
        due = flushed = before = time.perf_counter()
        cpu, misses, interval = time.process_time(), 0, _INTERVAL
        while not shared[board.FLUSH]:
            time.sleep(max(due - time.perf_counter(), 0))
            now, first_due, seconds = time.perf_counter(), due, 0.0
            # Every tick that fell due while the GIL was held counts for the line that held it.
            while due <= now:
                seconds += interval
                interval = _INTERVAL if misses < _MISSES_BEFORE_REST else _RESTING_INTERVAL
                due += interval * jitter.uniform(0.5, 1.5)
            self._load = (time.process_time() - cpu) / max(now - before, 1e-6)
            cpu, before = time.process_time(), now
            if seconds and shared[board.MEASURING]:
                misses = 0 if self._sample(seconds, now - first_due) else misses + 1
            if now - flushed > _FLUSH_EVERY:
                flushed = now
                self.flush()
        self._session.flush()

    def _sample(self, seconds: float, lateness: float) -> bool:
        """Returns whether any thread was loading."""
        is_consumer, is_worker = self._session.has_consumed, not self._session.has_consumed and bool(worker_label())
        stacks = self._loading_stacks(is_consumer, is_worker)
        # Lateness with no CPU time behind it came from the scheduler, not from the GIL.
        held_gil = len(stacks) == 1 and lateness > _LATE and self._load > 0.3
        for thread, stack in stacks.items():
            if position := _blamed(stack) or _called_by_fetch(stack):
                spot = Spot(
                    at=stack[position - 1],
                    beneath=_beneath(stack[: position - 1]),
                    on_cpu=held_gil or self._is_running(thread, alone=len(stacks) == 1),
                    late=held_gil,
                    helper=not (is_worker or is_consumer),
                    loader=self._session.loader if is_consumer else "",
                    probed=self.probed(),
                )
                self._spots[spot] += seconds
        return bool(stacks)

    def _loading_stacks(self, is_consumer: bool, is_worker: bool) -> dict[int, list[Frame]]:
        """The thread that is loading, or, while that one waits for others, those."""
        leader = self._session.consumer if is_consumer else threading.main_thread().ident
        if leader is None:
            return {}
        frames = sys._current_frames()
        stack = _loading_stack(frames.pop(leader, None), is_consumer)
        functions = {frame.function for frame in stack}
        if (is_worker and "fetch" not in functions) or functions & _NOT_LOADING:
            return {}
        if stack and not _is_idle(stack):
            return {leader: stack}
        frames.pop(_thread.get_ident(), None)
        others = {thread: list(outward(frame)) for thread, frame in frames.items()}
        busy = {thread: each for thread, each in others.items() if each and not _is_idle(each) and _blamed(each)}
        return busy or ({leader: stack} if is_worker else {})

    def _is_running(self, thread: int, alone: bool) -> bool:
        if self._load < 0.05 or (alone and self._load > 0.9):
            return self._load > 0.9
        native = next((each.native_id for each in threading.enumerate() if each.ident == thread), None)
        if thread == threading.main_thread().ident:
            native = os.getpid()  # `native_id` is stale after a fork.
        try:
            # The read lets go of the GIL, so a thread that was only waiting for that shows as running.
            descriptor = os.open(f"/proc/self/task/{native}/stat", os.O_RDONLY)
            try:
                return os.read(descriptor, 512).rpartition(b") ")[2][:1] == b"R"
            finally:
                os.close(descriptor)
        except OSError:
            return self._load > 0.5


def _loading_stack(frame: FrameType | None, is_consumer: bool) -> list[Frame]:
    """In the consumer, only what lies below our own call of `next()`."""
    stack = list(outward(frame))
    if not is_consumer:
        return stack
    ours = [index for index, each in enumerate(stack) if each.origin == OURS and each.function == "pull"]
    return stack[: ours[-1]] if ours else []


def _is_idle(stack: list[Frame]) -> bool:
    return stack[0].origin == STDLIB and stack[0].path.endswith(_IDLE_FILES)


def _first(stack: list[Frame], origin: str) -> int:
    return next((position for position, frame in enumerate(stack, start=1) if frame.origin == origin), 0)


def _blamed(stack: list[Frame]) -> int:
    """The position, from 1, of the user's innermost frame, or else a library's."""
    return _first(stack, USER) or _first(stack, LIBRARY)


def _called_by_fetch(stack: list[Frame]) -> int:
    """For time that only torch spends, as in `default_collate`."""
    return next((index for index, frame in enumerate(stack) if frame.function == "fetch" and frame.origin == TORCH), 0)


def _beneath(inner: list[Frame]) -> str:
    called = next((frame for frame in reversed(inner) if frame.origin != OURS), None)
    if called is None or any(frame.origin == OURS for frame in inner[-1:]):
        return ""
    folder, name = os.path.split(called.path.removesuffix(".py").removesuffix("/__init__"))
    package = "" if called.origin == STDLIB and "python" in os.path.basename(folder) else os.path.basename(folder) + "."
    return f"{package.removeprefix('site-packages.')}{name}.{called.function}"
