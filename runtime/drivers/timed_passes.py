"""A factory's timing stage: a log pass over real batches, then a replay pass. No probe is on."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import board
from ..inspection.description import batch_size_of
from ..origins import last_line_of
from ..session import Session
from ..timing.replay import ReplayCache
from ..timing.stopwatch import Stopwatch, warm_up_for
from .caching import offer
from .source import END, Source

_MAX_EPOCHS = 4
_MAX_TINY_EPOCHS = 20
_ENOUGH_BATCHES = 20


class StepFailed(Exception):
    """The user's step raised; its error is the cause."""


class Timing:
    def __init__(self, session: Session, source: Source, step: Callable[[Any], None] | None) -> None:
        self._session, self._source, self._step = session, source, step
        self._cache = ReplayCache() if step else None
        self._batch_size: int | None = None

    def run(self) -> None:
        log, stopwatch = self._session.log, Stopwatch()
        log.write("activity", doing="timing")
        cpu, wall = time.process_time(), time.perf_counter()
        try:
            self._log(stopwatch)
        finally:
            self._session.board[board.MEASURING] = 0
            busy = (time.process_time() - cpu) / (time.perf_counter() - wall)
            log.write("timing", key="", mode="log", cpu=busy, batch_size=self._batch_size, **stopwatch.record())
        if self._cache and self._cache.batches:
            self._replay(self._cache, len(stopwatch.waits))

    def _log(self, stopwatch: Stopwatch) -> None:
        source, wanted, shared = self._source, self._session.plan.batches, self._session.board
        warm_up = warm_up_for(source.facts["workers"], min(source.length or wanted, wanted))
        for epoch in range(_MAX_TINY_EPOCHS if source.can_repeat else 1):
            before = len(stopwatch.waits)
            stopwatch.begin(warm_up, time.perf_counter())
            iterator = source.begin()
            while len(stopwatch.waits) < wanted:
                stopwatch.request()
                shared[board.MEASURING] = stopwatch.is_steady
                if (batch := source.next(iterator)) is END:
                    break
                stopwatch.deliver()
                if not stopwatch.is_steady:
                    self._batch_size = self._batch_size or batch_size_of(source.loader, batch)
                    self._cache = offer(self._cache, batch, self._session)
                if self._step:
                    self._step(batch)
                del batch
            stopwatch.finish_step()
            stopwatch.pause()
            shared[board.MEASURING] = 0
            count = len(stopwatch.waits)
            if count >= wanted:
                while self._cache and not self._cache.is_full and (batch := source.next(iterator)) is not END:
                    self._cache = offer(self._cache, batch, self._session)
            held = [iterator]
            del iterator
            source.pull(held.clear)
            source.end_pass()
            if count >= wanted or count == before or (epoch + 1 >= _MAX_EPOCHS and count >= _ENOUGH_BATCHES):
                return

    def _replay(self, cache: ReplayCache, count: int) -> None:
        assert self._step
        session, stopwatch = self._session, Stopwatch()
        session.log.write("activity", doing="replaying")
        session.board[board.REPLAYED] = 1
        stopwatch.begin(warm_up_for(0, count))
        try:
            for served in range(count):
                self._step(cache.take(stopwatch, count - served))
                session.board[board.BATCHES] += 1
        except StepFailed as failure:
            cause = last_line_of(failure.__cause__ or failure)
            session.log.write("skipped", check="data-bound", reason=f"the step failed on a replayed batch: {cause}")
            return
        stopwatch.finish_step()
        stopwatch.pause()
        session.log.write("timing", key="", mode="replay", **stopwatch.record())
