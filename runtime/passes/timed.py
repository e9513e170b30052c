"""Windows of real steps and of replayed ones, by turns, so that a step that drifts affects both alike.

The replayed batches are the loader's own, drawn ahead while the clock stands. So the consumer gets as many batches as
it would have, and its epochs end where they would. Drawing ahead also empties the queue that the workers have filled
during the last replay, which would otherwise flatter the next real window. The schedule goes by counts alone, and so
all ranks keep in step.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable
from typing import Any, Literal

from .. import shared_flags
from ..events.run import Activity, LoaderFacts
from ..events.timing import ReplayImpossible, Window
from ..inspection.scheduling import times_of
from ..origins import message_of
from ..samples.walk import rows_of_batch
from ..session import Session
from ..timing.devices import uses_gpu
from ..timing.replay import ReplayCache
from ..timing.stopwatch import Stopwatch
from .epoch import Epoch
from .log_and_replay import log_batch, replay_batch, warm_up_for

# The first window is short, so that a command that ends soon has been replayed too.
_SHARES = {1: (1,), 2: (2, 3), 3: (2, 3, 3), 4: (2, 3, 3, 4), 5: (2, 4, 4, 5, 5)}
_FEWEST_REPLAYED = 4
_WORKERS_PATIENCE = 10.0

Fetch = Callable[[], Any]


class _Window:
    def __init__(self, mode: Literal["log", "replay"]) -> None:
        self.mode, self.stopwatch = mode, Stopwatch()
        self.epoch: Epoch | None = None
        self.clocks = _clocks()
        self.backlogs: list[float] = []


class TimedPass:
    def __init__(self, session: Session, facts: LoaderFacts, batches: int, replays: bool) -> None:
        self._session, self._facts, self.replays = session, facts, replays
        self.logged = self.cycle = 0
        self.is_done, self.waited = False, 0.0
        self._workers = 1 if facts.workers is None else facts.workers
        shares = _SHARES[max(1, min(len(_SHARES), batches // (4 * self._workers + 6)))]
        self._targets = [round(batches * part / sum(shares)) for part in itertools.accumulate(shares)]
        self._window = _Window("log")
        self._step_batches = self._group = self._batch_bytes = 0
        self._arrives_on_gpu = False
        self._batch_tensors: int | None = None
        self._batch_size = facts.batch_size
        session.log.write(Activity("timing"))

    @property
    def is_replaying(self) -> bool:
        return self._window.mode == "replay"

    def discard_step(self) -> None:
        self._window.stopwatch.discard_step()

    def advance(self, epoch: Epoch, fetch: Fetch, starts_step: bool) -> None:
        """Move on to the window that the next batch belongs to."""
        if starts_step and self._step_batches:
            self._group, self._step_batches = self._step_batches, 0
        if self.is_replaying and not epoch.owed:
            self._close(starts_step and self._window.epoch is epoch, then="log")
            epoch.ahead = ReplayCache()  # Not before: freeing large batches takes time, which is no part of a step.
            self.cycle += 1
            self.is_done = self.logged >= self._targets[-1]
            if self._workers and epoch.drawn and not self.is_done:
                self._draw_ahead(epoch, fetch)
        if self.is_done or self.is_replaying:
            return
        is_full = starts_step and self.logged >= self._target and bool(self._window.stopwatch.waits)
        if is_full and self.replays and not epoch.owed:
            with self._window.stopwatch.stopped(self._window.epoch is epoch):
                self._draw_ahead(epoch, fetch)
        if epoch.owed and (is_full or epoch.stop_is_due):
            self._close(starts_step and self._window.epoch is epoch, then="replay")
            self._wait_for_idle_workers(epoch)
            self._window.clocks = _clocks()
        elif is_full and not self.replays:
            self._close(self._window.epoch is epoch, then="log")
            self.cycle += 1
            self.is_done = self.logged >= self._targets[-1]
            self._window.epoch = epoch

    def next(self, epoch: Epoch, fetch: Fetch, starts_step: bool = True) -> Any:
        """Call `advance` first."""
        window = self._window
        if window.epoch is not epoch:
            window.stopwatch.begin(self._warm_up(epoch), None if epoch.drawn else epoch.began)
            window.epoch = epoch
        if self.is_replaying:
            batch = replay_batch(window.stopwatch, epoch.ahead, epoch.owed, starts_step)
            epoch.owed -= 1
        elif epoch.stop_is_due:
            epoch.stop_is_due = False
            raise StopIteration
        else:
            try:
                batch = log_batch(window.stopwatch, lambda: self._draw(epoch, fetch), starts_step)
            except StopIteration:
                window.backlogs.append(window.stopwatch.backlog)
                if not epoch.owed:
                    raise
                epoch.stop_is_due = True
                self.advance(epoch, fetch, starts_step)
                return self.next(epoch, fetch, starts_step)
            self.logged += 1
        self._step_batches += 1
        return batch

    def close(self) -> None:
        self._close(False, then=self._window.mode)

    @property
    def _target(self) -> int:
        return self._targets[min(self.cycle, len(self._targets) - 1)]

    def _warm_up(self, epoch: Epoch) -> int:
        if self.is_replaying:
            return 1  # Other ranks may still be drawing ahead.
        if epoch.drawn:
            return min(self._workers + 1, self._targets[0] // 2) if self._workers else 0
        return warm_up_for(self._facts.workers, min(epoch.length or self._targets[-1], self._targets[-1]))

    def _draw(self, epoch: Epoch, fetch: Fetch, mode: int = shared_flags.MEASURING) -> Any:
        self._session.mode = mode if epoch.drawn else shared_flags.RESTING
        recording_seconds = self._session.recording_seconds
        batch = epoch.draw(fetch)
        if mode == shared_flags.MEASURING:
            self._window.stopwatch.leave_out(self._session.recording_seconds - recording_seconds)
        if self._batch_size == 0:
            self._batch_size = rows_of_batch(batch).size
        return batch

    def _draw_ahead(self, epoch: Epoch, fetch: Fetch) -> None:
        window = self._target - (self._targets[self.cycle - 1] if 0 < self.cycle < len(self._targets) else 0)
        wanted = max(min(window, self._targets[-1] // 3) // 2, self._facts.prefetched + self._workers, _FEWEST_REPLAYED)
        group = max(self._group, 1)
        wanted = (math.ceil(wanted / group) + 1) * group
        epoch.ahead = ReplayCache(max_batches=wanted)
        while self.replays and epoch.owed < wanted and not epoch.stop_is_due:
            try:
                batch = self._draw(epoch, fetch, shared_flags.PROFILING)
            except StopIteration:
                epoch.stop_is_due = True
            else:
                epoch.owed += 1
                self._keep(epoch, batch)
                del batch  # It may take room on a device.
        self._arrives_on_gpu |= epoch.ahead.largest_on_gpu > 0
        self._session.mode, self._batch_bytes = shared_flags.MEASURING, max(self._batch_bytes, epoch.ahead.largest)

    def _keep(self, epoch: Epoch, batch: Any) -> None:
        try:
            if not epoch.ahead.is_full:
                epoch.ahead.add(batch)
                self._batch_tensors = max(self._batch_tensors or 0, epoch.ahead.most_tensors)
        except Exception as error:
            self._session.log.write(ReplayImpossible(f"a batch cannot be copied: {message_of(error)}"))
            epoch.ahead.serve_all(epoch.owed - 1, then=batch)
            self.replays = False

    def _wait_for_idle_workers(self, epoch: Epoch) -> None:
        """Until their queue is full, they would compete with the replayed steps."""
        cells, quiet = shared_flags.fetching_cells(epoch.reader), 0
        deadline = time.monotonic() + _WORKERS_PATIENCE
        while self._facts.workers and quiet < 4 and time.monotonic() < deadline:
            time.sleep(0.002)
            self._session.beat()
            quiet = 0 if any(self._session.flags[cells.start : cells.stop]) else quiet + 1

    def _close(self, step_is_over: bool, then: Literal["log", "replay"]) -> None:
        window, stopwatch = self._window, self._window.stopwatch
        if step_is_over:
            stopwatch.finish_step()
        stopwatch.pause()
        wall, cpu, starved = (now - before for now, before in zip(_clocks(), window.clocks, strict=True))
        if stopwatch.waits:
            self.waited += sum(stopwatch.waits[1:])
            figures = len(stopwatch.waits), stopwatch.steps, stopwatch.early_steps, cpu / wall, starved / wall
            event = Window(window.mode, self.cycle, *figures, self._batch_size or None, uses_gpu(), self._batch_bytes)
            event.arrives_on_gpu, event.backlogs = self._arrives_on_gpu, window.backlogs
            event.all_waits, event.batch_tensors = sum(stopwatch.waits), self._batch_tensors
            event.reader = window.epoch.reader if window.epoch else event.reader
            self._session.log.write(event)
        self._window = _Window(then)


def _clocks() -> tuple[float, float, float]:
    """The wall, the process's CPU, and how long this thread has waited for a core."""
    return time.perf_counter(), time.process_time(), times_of().queued
