"""A factory's checks stage: repeated epochs, early breaks and consumer errors, with a census after each."""

from __future__ import annotations

import contextlib
import gc
import threading
import time
from collections.abc import Callable
from typing import Any

from ..probes.suite import Suite
from ..session import Session
from .source import END, Source

_REPEATS = {"epoch": 3, "break": 3, "error": 2}
_EARLY_STOP = 2
_SHORT_EPOCH = 16
_STEPPED_BATCHES = 3
_BRIEF_SETTLE, _LONG_SETTLE = 0.05, 2.0


class _ConsumerError(Exception):
    pass


class Scenarios:
    def __init__(self, session: Session, suite: Suite, source: Source, step: Callable[[Any], None] | None) -> None:
        self._session, self._suite, self._source, self._step = session, suite, source, step
        self._limit = session.plan.batches + 1  # One more, to see an epoch of just that length end.
        self._first_length: int | None = None

    def run(self) -> None:
        suite = self._suite
        suite.target = lambda: self._source.loader
        suite.census("built")
        for scenario, repeats in _REPEATS.items() if self._source.can_repeat else [("epoch", 1)]:
            self._session.log.write("activity", doing=scenario)
            after_first = 0
            for repeat in range(repeats):
                self._pass(scenario)
                # What only ends slowly is given time before the last count, which then shows no growth.
                left = self._settle(after_first, _LONG_SETTLE if 0 < repeat == repeats - 1 else _BRIEF_SETTLE)
                after_first = after_first if repeat else left
                suite.census(scenario)
            suite.compare(scenario)
        self._session.log.write("activity", doing="drop")
        if self._source.can_rebuild:
            self._outlive()
        suite.compare("end")

    def _outlive(self) -> None:
        """What stays after one loader may be a process-wide cache. What grows with a second one is a leak."""
        self._source.drop()
        left = self._settle(0, 4 * _BRIEF_SETTLE)
        self._suite.census("drop")
        if left:
            self._pass("break")
            self._source.drop()
            self._settle(left, _LONG_SETTLE)
            self._suite.census("drop")

    def _pass(self, scenario: str) -> None:
        # The iterator is freed as the loop is left, or, after an error, with the traceback.
        with contextlib.suppress(_ConsumerError):
            self._consume(scenario)
        self._session.leave_loader()
        self._source.end_pass()

    def _consume(self, scenario: str) -> None:
        source, count, complete = self._source, 0, False
        limit = self._limit if scenario == "epoch" else min(_EARLY_STOP, max((self._first_length or 0) - 1, 1))
        iterator = source.begin()
        while count < limit:
            if (batch := source.next(iterator)) is END:
                complete = True
                break
            count += 1
            if self._step and self._first_length is None and count <= _STEPPED_BATCHES:
                self._step(batch)
            del batch
            self._suite.tick(count)
        if scenario == "epoch":
            self._session.log.write("epoch", key="", batches=count, complete=complete, length=source.length)
            if self._first_length is None:
                self._first_length = count
                self._limit = self._limit if complete else min(self._limit, _SHORT_EPOCH)
        self._session.enter_loader(threading.get_ident())  # Its clean-up may hang, or swallow an error.
        if scenario == "error":
            raise _ConsumerError

    def _settle(self, expected: int, patience: float) -> int:
        """Wait for threads, processes and streams to come down to `expected`, and return how many there are."""
        deadline = time.monotonic() + patience
        self._source.pull(gc.collect)
        while (left := self._suite.leftovers()) > expected and time.monotonic() < deadline:
            time.sleep(0.01)
            self._session.beat()
        return left
