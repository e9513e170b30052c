"""One loader of a command, on its way through the checks and then the timing."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import board
from ..events.base import Reader
from ..events.run import LoaderFacts, TrainingSeen
from ..events.timing import TimingRestarted
from ..passes.checks import ChecksPass
from ..passes.epoch import Epoch
from ..passes.timed import TimedPass
from ..plan import Plan
from ..probes.probe_set import ProbeSet

_FEWEST_CHECKED = 20
# More batches than this with no backward pass are being skipped or evaluated, and are no step.
_LARGEST_GROUP = 512


class AuditedLoader:
    def __init__(self, probes: ProbeSet, reader: Reader, facts: LoaderFacts, is_wanted: bool) -> None:
        self._probes, self._session = probes, probes.session
        self.reader, self.facts, self.is_wanted = reader, facts, is_wanted
        self.seen = TrainingSeen(trains=False, with_gradients=False, has_model=False, reader=reader)
        self.epochs = self.delivered = 0
        self.unstepped = 0
        """Batches since the last backward pass."""
        self.steps_in_a_row = 0
        self.delivered_at = self.done_at = self.whole_epoch_seconds = 0.0
        self._checks = ChecksPass(probes, facts)
        self._checks_quota = _checked_batches(self._session.plan, facts.length)
        self._attested = probes.attest(0)
        self._attested.reader = reader
        self._traced_in_queue = facts.prefetched + (1 if facts.workers is None else facts.workers)
        self._timed: TimedPass | None = None
        self._must_restart = False

    @property
    def is_checking(self) -> bool:
        return self.is_wanted and self._checks.batches < self._checks_quota

    @property
    def is_done(self) -> bool:
        if self._session.plan.trial == "data":
            return not self.is_checking
        return bool(self._timed and self._timed.is_done and not self._must_restart)

    def begin_epoch(self, length: int | None) -> Epoch:
        self.epochs += 1
        if self.is_checking and self._checks.batches:
            self._probes.snapshot("epoch")
        elif not self.is_checking:
            self._traced_in_queue, self._session.mode = 0, board.RESTING
        return Epoch(self._session, self.epochs, length)

    def stepped(self) -> None:
        """A backward pass has followed its batches. Twice running, that is training."""
        self.steps_in_a_row += 1
        if self.steps_in_a_row > 1:
            self._must_restart |= not self.seen.trains and self._timed is not None
            self.seen.trains, self.seen.batches_per_step = True, self.unstepped

    def interrupt(self) -> None:
        if self._timed:
            self._timed.discard_step()

    def advance(self, epoch: Epoch, fetch: Callable[[], Any], may_replay: bool) -> None:
        """Go on to the pass that the next batch belongs to."""
        if not self.is_wanted or self.is_checking or (self._traced_in_queue and epoch.drawn):
            return
        if self._must_restart:
            self._session.log.write(TimingRestarted())
            self._timed, self._must_restart, self.done_at = None, False, 0
        plan = self._session.plan
        self._timed = self._timed or TimedPass(self._session, self.facts, plan.batches, plan.replay)
        self._timed.replays &= may_replay
        if self.unstepped >= _LARGEST_GROUP:
            self._timed.discard_step()
        self._timed.advance(epoch, fetch, self._starts_step)
        if self._timed.is_done and not self.done_at:
            self.done_at, self._session.mode = time.monotonic(), board.RESTING

    @property
    def _starts_step(self) -> bool:
        return not self.seen.trains or not self.unstepped

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        try:
            if self.is_checking:
                batch = self._check(epoch, fetch)
            elif self._timed and not self._timed.is_done:
                batch = self._timed.next(epoch, fetch, self._starts_step)
            elif epoch.stop_is_due:
                epoch.stop_is_due = False
                raise StopIteration
            else:
                self._session.mode, self._traced_in_queue = board.RESTING, max(self._traced_in_queue - 1, 0)
                batch = epoch.draw(fetch)
        finally:
            if epoch.drawn == epoch.length:
                epoch.end(complete=True)  # Lightning counts, and never asks for the batch after the last.
            self.whole_epoch_seconds = self.whole_epoch_seconds or epoch.seconds
        self.delivered, self.unstepped, self.delivered_at = self.delivered + 1, self.unstepped + 1, time.monotonic()
        return batch

    def _check(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        batch = self._checks.next(epoch, fetch)
        self._probes.tick(self._checks.batches)
        if not self.is_checking:
            self.record()
        return batch

    def record(self, closing: bool = False) -> None:
        self._attested.batches = self._checks.batches
        self._session.log.revise(self._attested)
        self._session.log.revise(self.seen)
        if closing and self._timed:
            self._timed.close()


def _checked_batches(plan: Plan, length: int | None) -> int:
    """The script may run a single epoch, so where that is short the checks leave most of it to the timing."""
    wanted, replays = plan.batches, plan.replay
    if plan.trial:
        return wanted if plan.trial == "data" else 0
    if length is None or length <= wanted // 2:
        return wanted
    for_timing = wanted * (3 if replays else 2) // 2
    return min(wanted, max(length - for_timing - 1, wanted // 3, _FEWEST_CHECKED))
