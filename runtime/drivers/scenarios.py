"""A factory under the probes: repeated epochs, early breaks and consumer errors, with a snapshot after each."""

from __future__ import annotations

import contextlib
import gc
import time

from .. import board
from ..events.run import Activity
from ..passes.checks import ChecksPass
from ..passes.epoch import Epoch
from ..probes.probe_set import ProbeSet
from .factory_loader import FactoryLoader
from .resume import ResumePass
from .timing import Step

_REPEATS = {"epoch": 3, "break": 3, "error": 2}
_BRIEF_REPEATS = {"epoch": 2}
_EARLY_STOP = 2
_SHORT_EPOCH = 16
_STEPPED_BATCHES = 3
_BRIEF_SETTLE, _LONG_SETTLE = 0.05, 2.0
# Resuming goes through about fifteen epochs.
_RESUMED_EPOCH_SECONDS = 6.0


class _ConsumerError(Exception):
    pass


class Scenarios:
    def __init__(self, probes: ProbeSet, loader: FactoryLoader, step: Step | None) -> None:
        self._session, self._probes, self._loader, self._step = probes.session, probes, loader, step
        self._checks = ChecksPass(probes, loader.facts)
        self._limit = self._session.plan.batches + 1  # One more, to see an epoch of just that length end.
        self._first: Epoch | None = None
        self._saw_whole_epoch = False

    def run(self) -> None:
        session, probes, loader = self._session, self._probes, self._loader
        is_brief = session.plan.stage == "ranks" or bool(session.plan.trial)
        probes.target = lambda: loader.loader
        probes.snapshot("built")
        repeats = {"epoch": 1} if not loader.can_repeat else _BRIEF_REPEATS if is_brief else _REPEATS
        for scenario, count in repeats.items():
            self._repeat(scenario, count)
        session.log.write(Activity("drop"))
        if loader.can_rebuild and not is_brief:
            self._outlive()
        probes.compare("end")
        session.log.write(probes.attest(self._checks.batches))
        probes.stop()
        assert self._first
        seconds = self._first.seconds if self._saw_whole_epoch else 0
        session.log.write(Activity("survey"))
        probes.dry_runs.run(seconds, compares=bool(session.plan.world) or session.rank_was_asked)
        if loader.facts.resumable and loader.can_rebuild and not session.plan.trial:
            is_short = self._saw_whole_epoch and seconds < max(_RESUMED_EPOCH_SECONDS, session.plan.timeout / 10)
            ResumePass(session, loader, self._first.drawn if is_short else None).run()

    def _repeat(self, scenario: str, count: int) -> None:
        self._session.log.write(Activity(scenario))
        after_first = 0
        for repeat in range(count):
            if scenario == "epoch":
                self._loader.set_epoch(repeat)
            self._pass(scenario)
            # What only ends slowly is given time before the last count, which then shows no growth.
            left = self._settle(after_first, _LONG_SETTLE if 0 < repeat == count - 1 else _BRIEF_SETTLE)
            after_first = after_first if repeat else left
            self._probes.snapshot(scenario)
        self._probes.compare(scenario)

    def _outlive(self) -> None:
        """What stays after one loader may be a process-wide cache. What grows with a second one is a leak."""
        self._loader.drop()
        left = self._settle(0, 4 * _BRIEF_SETTLE)
        self._probes.snapshot("drop")
        if left:
            self._pass("break")
            self._loader.drop()
            self._settle(left, _LONG_SETTLE)
            self._probes.snapshot("drop")

    def _pass(self, scenario: str) -> None:
        # The iterator is freed as the loop is left, or, after an error, with the traceback.
        with contextlib.suppress(_ConsumerError):
            self._consume(scenario)
        self._session.leave_loader()
        self._loader.end_pass()

    def _consume(self, scenario: str) -> None:
        first_length = self._first.drawn if self._first else 0
        limit = self._limit if scenario == "epoch" else min(_EARLY_STOP, max(first_length - 1, 1))
        epoch, fetch = self._loader.begin()
        epoch.has_ended, complete = scenario != "epoch", False  # Only true epochs are recorded.
        while epoch.drawn < limit:
            try:
                batch = self._checks.next(epoch, fetch)
            except StopIteration:
                complete = True
                break
            self._session.board[board.BATCHES] += 1
            if self._step and not self._first and epoch.drawn <= _STEPPED_BATCHES:
                self._step(batch)
            del batch
            self._probes.tick(epoch.drawn)
        epoch.end(complete)
        self._probes.epoch_ended(complete)
        if not self._first:
            self._first, self._saw_whole_epoch = epoch, complete
            self._limit = 2 * self._limit if complete else min(self._limit, _SHORT_EPOCH)
        self._session.enter_loader()  # Its clean-up may hang, or swallow an error.
        if scenario == "error":
            raise _ConsumerError

    def _settle(self, expected: int, patience: float) -> int:
        """Wait for threads, processes and streams to come down to `expected`, and return how many there are."""
        deadline = time.monotonic() + patience
        self._loader.call(gc.collect)
        while (left := self._probes.leftovers()) > expected and time.monotonic() < deadline:
            time.sleep(0.01)
            self._session.beat()
        return left
