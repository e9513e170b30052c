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

from .. import shared_flags
from ..events.base import Reader
from ..events.timing import ProfileTicks, Spot, StageTime
from ..origins import LIBRARY, OURS, STDLIB, TORCH, USER, Frame, outward
from ..session import PROFILER, Session, worker_info
from .stages import COPYING, Nesting, Stages, transfer_stage

_INTERVALS = {shared_flags.MEASURING: 0.01, shared_flags.PROFILING: 0.002}
# Each tick takes the GIL from the training step, so a process that is seldom loading is sampled less often.
_RESTING_INTERVAL, _MISSES_BEFORE_REST = 0.06, 10
# While the clock runs, ticks are spaced so that they take about this share of the time at most.
_COST_SHARE = 0.015
_LONGEST_TICK = 0.002  # The first explores the dataset, and says nothing about the rest.
# How long a busy thread keeps the GIL from the profiler. At the default 5 ms, short bursts of CPU would never be seen.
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


class _Totals:
    def __init__(self) -> None:
        self.spots: dict[Spot, float] = defaultdict(float)
        self.stages: dict[tuple[Nesting, bool], list[float]] = defaultdict(lambda: [0.0, 0.0])


class StackProfiler:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._totals: dict[Reader, _Totals] = defaultdict(_Totals)
        self._stages = Stages()
        self._running = False
        self._load = 0.0
        """The process's CPU time for each second since the last tick."""
        self._has_worked = False
        """Since the last tick, if only in the turns that a busy machine gave it."""
        self._tick_cost = 0.0
        """A moving average of a tick's CPU time."""
        self.on_tick: Callable[[], None] = lambda: None
        session.on_fork.append(self._forked)
        session.on_flush.append(self.flush)
        if session.is_child:
            self.start()

    def _forked(self) -> None:
        self._totals, self._running = defaultdict(_Totals), False
        self._session.measured_samples.clear()
        self.start()

    def start(self) -> None:
        if not self._running:
            self._running = True
            sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_INTERVAL))
            _thread.start_new_thread(self._run, ())

    def flush(self) -> None:
        session = self._session
        totals, self._totals = self._totals, defaultdict(_Totals)
        for reader in {*list(totals), *list(session.measured_samples)}:
            own, in_helper = totals[reader], session.is_helper and worker_info() is None
            stages = [
                StageTime(nesting[-1], on_cpu, int(ticks), spent, nesting[:-1])
                for (nesting, on_cpu), (ticks, spent) in list(own.stages.items())
            ]
            samples = session.measured_samples.pop(reader, 0)
            session.log.write(ProfileTicks(list(own.spots.items()), stages, samples, in_helper, reader=reader))

    def _run(self) -> None:
        session, jitter = self._session, random.Random()
        due = flushed = before = time.perf_counter()
        cpu, misses, interval = time.process_time(), 0, _RESTING_INTERVAL
        while not session.flags[shared_flags.FLUSH]:
            time.sleep(max(due - time.perf_counter(), 0))
            now, first_due, seconds, ticks, mode = time.perf_counter(), due, 0.0, 0, session.mode
            # Every tick that fell due while the GIL was held counts for the line that held it.
            while due <= now:
                seconds, ticks = seconds + interval, ticks + 1
                interval = self._interval(mode, misses)
                due += interval * jitter.uniform(0.5, 1.5)
            worked, passed = time.process_time() - cpu, max(now - before, 1e-6)
            self._load, self._has_worked = worked / passed, worked > 0.3 * min(passed, _RESTING_INTERVAL)
            cpu, before = time.process_time(), now
            began = time.thread_time()
            with session.own_work(PROFILER):
                self.on_tick()
                if ticks and (mode in _INTERVALS or session.is_fetch_measured):
                    misses = 0 if self._sample(ticks, seconds, now - first_due) else misses + 1
                self._stages.variables.forget_ended()
            self._tick_cost += 0.1 * (min(time.thread_time() - began, _LONGEST_TICK) - self._tick_cost)
            if now - flushed > _FLUSH_EVERY:
                flushed = now
                self.flush()
        session.flush()

    def _interval(self, mode: int, misses: int) -> float:
        if mode == shared_flags.PROFILING:
            return _INTERVALS[mode]
        if misses >= _MISSES_BEFORE_REST:
            return _RESTING_INTERVAL
        return min(max(_INTERVALS[shared_flags.MEASURING], self._tick_cost / _COST_SHARE), _RESTING_INTERVAL)

    def _sample(self, ticks: int, seconds: float, lateness: float) -> bool:
        """Returns whether any thread was loading."""
        frames = sys._current_frames()
        frames.pop(_thread.get_ident(), None)
        stacks = {thread: list(outward(frame)) for thread, frame in frames.items()}
        loading = self._loading_stacks(stacks)
        # The threads go on as soon as we let go of the GIL, so all that is read from their frames is read first.
        chains = {thread: _frames_of(frames[thread], len(stack)) for thread, stack in loading.items()}
        stages = {thread: self._stages.stages_of(chain) for thread, chain in chains.items()}
        del frames, chains
        found: list[tuple[Nesting, bool]] = [
            ((stage,), not _is_idle(stacks[thread]))
            for thread in stacks.keys() - loading.keys()
            if (stage := transfer_stage(stacks[thread]))
        ]
        # Lateness with no CPU time behind it came from the scheduler, not from the GIL.
        held_gil = len(loading) == 1 and lateness > _LATE and self._has_worked
        totals = self._totals[self._session.reader]
        for thread, stack in loading.items():
            position = _blamed(stack) or _called_by_fetch(stack)
            if position and stack[position - 1].origin != OURS:
                on_cpu = held_gil or self._is_running(thread, alone=len(loading) == 1)
                if stages[thread][on_cpu] == (COPYING,):
                    on_cpu = False  # The driver spins while it waits for the device.
                totals.spots[Spot(stack[position - 1], _beneath(stack[: position - 1]), on_cpu, held_gil)] += seconds
                found.append((stages[thread][on_cpu], on_cpu))
        for key in found:
            totals.stages[key][0] += ticks
            totals.stages[key][1] += seconds
        return bool(loading)

    def _loading_stacks(self, stacks: dict[int, list[Frame]]) -> dict[int, list[Frame]]:
        """The thread that is loading, or, while that one waits for others, those."""
        session = self._session
        is_worker = session.is_helper and worker_info() is not None
        leader = session.consumer if session.has_consumed else threading.main_thread().ident
        if leader is None or session.is_recording or (is_worker and not session.is_fetch_measured):
            return {}
        stack = _below_pull(stacks.get(leader, [])) if session.has_consumed else stacks.get(leader, [])
        if _NOT_LOADING.intersection(frame.function for frame in stack):
            return {}
        if stack and not _is_idle(stack):
            return {leader: stack}
        others = ((thread, each) for thread, each in stacks.items() if thread != leader)
        busy = {thread: each for thread, each in others if each and not _is_idle(each) and _blamed(each)}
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


def _frames_of(frame: FrameType | None, depth: int) -> list[FrameType]:
    """Outermost first."""
    found: list[FrameType] = []
    while frame and len(found) < depth:
        found.append(frame)
        frame = frame.f_back
    return found[::-1]


def _below_pull(stack: list[Frame]) -> list[Frame]:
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
    folder, name = os.path.split(
        called.path.removeprefix("<frozen ").removesuffix(">").removesuffix(".py").removesuffix("/__init__")
    )
    package = (
        ""
        if not folder or (called.origin == STDLIB and "python" in os.path.basename(folder))
        else os.path.basename(folder) + "."
    )
    return f"{package.removeprefix('site-packages.')}{name}.{called.function}"
