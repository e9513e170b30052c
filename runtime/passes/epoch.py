"""One iteration over a loader."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ..events.run import EpochEnded
from ..events.timing import FirstBatch
from ..session import Session
from ..timing.replay import ReplayCache

_RECORDED = 50


class Epoch:
    def __init__(self, session: Session, number: int, length: int | None) -> None:
        self._session, self.number, self.length = session, number, length
        self.reader = session.reader
        self.began, self._own_seconds = perf_counter(), session.own_seconds
        self.drawn = 0
        self.seconds = 0.0
        """From its start to its end, once it has ended."""
        self.has_ended = False
        self.ahead, self.owed = ReplayCache(), 0
        """Batches that were drawn ahead for replay, and how many the consumer has still to get."""
        self.stop_is_due = False
        """The loader ran out while batches were still owed."""

    def draw(self, fetch: Callable[[], Any], traced: bool = False) -> Any:
        try:
            batch = self._session.pull(fetch)
        except StopIteration:
            self.end(complete=True)
            raise
        self.drawn += 1
        if self.drawn == 1 and self.number <= _RECORDED:
            self._session.log.write(FirstBatch(self._elapsed(), traced))
        return batch

    def _elapsed(self) -> float:
        return perf_counter() - self.began - (self._session.own_seconds - self._own_seconds)

    def end(self, complete: bool) -> None:
        if not self.has_ended:
            self.has_ended, self.seconds = True, self._elapsed()
            if self.number <= _RECORDED:
                self._session.log.write(EpochEnded(self.drawn, complete, self.length, self.seconds, reader=self.reader))
