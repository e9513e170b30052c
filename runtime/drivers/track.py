"""One loader of a command, on its way through the passes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import board
from ..inspection.description import samples_in
from ..session import Session
from ..timing.replay import ReplayCache
from ..timing.stopwatch import Stopwatch, warm_up_for
from .caching import offer


class Epoch:
    def __init__(self, track: Track, length: int | None) -> None:
        self.track, self.length = track, length
        self.began: float | None = time.perf_counter()
        self.count = 0
        self.phase = ""
        self.ended = False


class Track:
    def __init__(self, session: Session, key: str, training: bool, length: int | None, facts: dict[str, Any]) -> None:
        self._session, self.key, self.training, self._facts = session, key, training, facts
        self.phase = "checks"
        self.count = 0
        self._stopwatches = {"checks": Stopwatch(), "log": Stopwatch(), "replay": Stopwatch()}
        self._cache = ReplayCache() if session.plan.replay else None
        self._longest_epoch: int | None = None
        self._batch_size = facts.get("batch_size")
        self._clocks = time.process_time(), time.perf_counter()
        wanted = session.plan.batches
        self._quotas = {
            "checks": _checked_batches(wanted, length, session.plan.replay, training),
            "log": wanted,
            "replay": wanted,
        }

    @property
    def stopwatch(self) -> Stopwatch:
        return self._stopwatches.get(self.phase) or Stopwatch()

    def advance(self, may_replay: bool) -> bool:
        """Go on to the next pass if this one is full. True once there is none."""
        if self.phase != "done" and self.count >= self._quotas[self.phase]:
            self.stopwatch.finish_step()
            self.stopwatch.pause()
            self.record()
            replays = self._cache and self._cache.batches and may_replay
            self.phase = {"checks": "log", "log": "replay" if replays else "done", "replay": "done"}[self.phase]
            self.count, self._clocks = 0, (time.process_time(), time.perf_counter())
            self._session.log.write(
                "activity", doing={"log": "timing", "replay": "replaying"}.get(self.phase, "running")
            )
        return self.phase == "done"

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        stopwatch = self.stopwatch
        if epoch.phase != self.phase:
            epoch.phase = self.phase
            length = min(epoch.length or self._longest_epoch or self._quotas["log"], self._quotas["log"])
            stopwatch.begin(warm_up_for(self._facts["workers"], length), epoch.began)
            epoch.began = None
        batch = self._replayed(epoch) if self.phase == "replay" else self._real(epoch, fetch, stopwatch)
        epoch.count, self.count = epoch.count + 1, self.count + 1
        return batch

    def _real(self, epoch: Epoch, fetch: Callable[[], Any], stopwatch: Stopwatch) -> Any:
        stopwatch.request()
        self._session.board[board.MEASURING] = stopwatch.is_steady
        try:
            batch = fetch()
        except StopIteration:
            stopwatch.pause()
            self._session.board[board.MEASURING] = 0
            self._longest_epoch = max(self._longest_epoch or 0, epoch.count)
            self._end(epoch, epoch.count)
            raise
        stopwatch.deliver()
        if epoch.count + 1 == epoch.length:
            self._end(epoch, epoch.length)  # Lightning counts, and never asks for the batch after the last.
        if self.phase == "checks":
            self._keep(batch)
        return batch

    def _end(self, epoch: Epoch, batches: int) -> None:
        if not epoch.ended:
            epoch.ended = True
            self._session.log.write("epoch", key=self.key, batches=batches, complete=True, length=epoch.length)

    def _keep(self, batch: Any) -> None:
        if self._batch_size is None and self._facts.get("batches_samples"):
            self._batch_size = samples_in(batch)
        self._cache = offer(self._cache, batch, self._session)

    def _replayed(self, epoch: Epoch) -> Any:
        assert self._cache
        self._session.board[board.REPLAYED], self._session.board[board.MEASURING] = 1, 0
        # The script's own schedule goes by its epochs, so they end where they would have.
        if epoch.count >= (self._longest_epoch or epoch.length or epoch.count + 1):
            self.stopwatch.finish_step()
            self.stopwatch.pause()
            raise StopIteration
        return self._cache.take(self.stopwatch, self._quotas["replay"] - self.count)

    def record(self) -> None:
        if self.phase != "done" and self.stopwatch.waits:
            busy = (time.process_time() - self._clocks[0]) / (time.perf_counter() - self._clocks[1])
            figures = self.stopwatch.record()
            self._session.log.write(
                "timing", key=self.key, mode=self.phase, cpu=busy, batch_size=self._batch_size, **figures
            )


def _checked_batches(wanted: int, length: int | None, replay: bool, training: bool) -> int:
    """The script may run a single epoch, so where that is short the checks leave most of it to the timing."""
    if length is None or (training and length <= wanted // 2):
        return wanted
    if not training:
        return max(1, min(wanted, length))
    return min(wanted, max(length - wanted * (1 + replay) - 1, wanted // 3, 20))
