"""One loader of a command, on its way through the checks and then the timing."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..dry_run.orders import Orders, orders_after
from ..events.base import Reader
from ..events.run import LoaderFacts, TrainingSeen
from ..events.timing import TimingRestarted
from ..origins import Stack
from ..passes.epoch import Epoch
from ..passes.timed import TimedPass
from ..plan import Pass, Plan
from ..probes.checks_pass import ChecksPass
from ..probes.probe_set import ProbeSet

_FEWEST_CHECKED = 20
# More batches than this with no backward pass are being skipped or evaluated, and are no step.
_LARGEST_GROUP = 512


class AuditedLoader:
    def __init__(self, probes: ProbeSet, reader: Reader, made: Stack, facts: LoaderFacts, is_wanted: bool) -> None:
        self._probes, self._session = probes, probes.session
        self.reader, self.made, self.facts, self.is_wanted = reader, made, facts, is_wanted
        self.seen = TrainingSeen(trains=False, with_gradients=False, has_model=False, reader=reader)
        self.epochs = self._read_epochs = self.delivered = self._drawn_before = 0
        self._latest: Epoch | None = None
        self._recorded: list[Epoch] = []
        self.unstepped = 0
        """Batches since the last backward pass."""
        self.steps_in_a_row = 0
        self.delivered_at = self.done_at = 0.0
        self._checks = ChecksPass(probes)
        self._checks_quota = _checked_batches(self._session.plan, facts.length)
        self._attested = probes.attest(0)
        self._attested.reader = reader
        self._traced_in_queue = facts.prefetched + (1 if facts.workers is None else facts.workers)
        self._timed: TimedPass | None = None
        self._must_restart = False
        self.checked_epochs = 0
        self._skipped = self._checks_in_next_epoch = 0

    @property
    def trained_batches(self) -> int:
        """Without those that a resume has skipped."""
        return self.delivered - self._skipped

    @property
    def is_in_an_epoch(self) -> bool:
        return self._latest is not None and self._latest.drawn > 0 and not self._latest.has_ended

    @property
    def has_been_read(self) -> bool:
        """To the end of an epoch, or as far as the checks go."""
        return not self.is_checking or any(each.has_ended for each in self._recorded)

    def check_next_epoch(self, batches: int) -> None:
        self._checks_in_next_epoch = batches

    def prepare_epoch(self) -> None:
        """Before its workers start."""
        if self._checks_in_next_epoch:
            self._checks_quota, self._checks_in_next_epoch = self._checks.batches + self._checks_in_next_epoch, 0
            self._session.flags[shared_flags.mode_cell(self.reader)] = shared_flags.CHECKING

    @property
    def is_checking(self) -> bool:
        return self.is_wanted and self._checks.batches < self._checks_quota

    @property
    def is_done(self) -> bool:
        if Pass.TIMING not in self._session.plan.passes:
            return not self.is_checking
        return bool(self._timed and self._timed.is_done and not self._must_restart)

    def begin_epoch(self, length: int | None) -> Epoch:
        was_dropped = self._latest is not None and not self._latest.was_read
        self.epochs, self._drawn_before = self.epochs + 1, self._drawn()
        self._read_epochs += not was_dropped
        self.checked_epochs += self.is_checking and not was_dropped
        if self.is_checking and self._checks.batches and not was_dropped:
            self._probes.snapshot("epoch")
        elif not self.is_checking:
            self._traced_in_queue, self._session.mode = 0, shared_flags.RESTING
        is_recorded = self.is_wanted and self._read_epochs <= self._session.plan.recorded_epochs
        self._latest = Epoch(self._session, self.epochs, length, is_recorded, self.facts.batch_size)
        if is_recorded:
            self._recorded.append(self._latest)
        return self._latest

    def lacks_whole_epoch(self, current: Epoch) -> bool:
        """Whether drawing on would show the ledger more. A stream may go on past its `len()`."""
        for epoch in self._recorded:
            is_counted_out = epoch.drawn == epoch.length and epoch is not current
            if epoch.ran_out or is_counted_out or (epoch.has_ended and not self.facts.is_stream):
                return False
        return current.recorder is not None

    def _drawn(self) -> int:
        return self._drawn_before + (self._latest.drawn if self._latest else 0)

    def orders(self, compares: bool, has_splits: bool) -> Orders:
        longest = max(self._recorded, key=lambda epoch: epoch.drawn, default=None)
        return (
            orders_after(longest, self.facts, compares, has_splits) if longest else Orders(0, 0, compares, has_splits)
        )

    def stepped(self) -> None:
        """A backward pass has followed its batches. Twice running, that is training."""
        self.steps_in_a_row += 1
        if self.steps_in_a_row == 2 and not self.seen.trains:
            self._skipped = max(self.delivered - 2 * self.unstepped, 0)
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
        if Pass.TIMING not in self._session.plan.passes:
            self.done_at = self.done_at or time.monotonic()
            return
        if self._must_restart:
            self._session.log.write(TimingRestarted())
            self._timed, self._must_restart, self.done_at = None, False, 0
        plan = self._session.plan
        self._timed = self._timed or TimedPass(self._session, self.facts, plan.batches, Pass.REPLAY in plan.passes)
        self._timed.replays &= may_replay
        if self.unstepped >= _LARGEST_GROUP:
            self._timed.discard_step()
        self._timed.advance(epoch, fetch, self._starts_step)
        if self._timed.is_done and not self.done_at:
            self.done_at, self._session.mode = time.monotonic(), shared_flags.RESTING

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
                self._session.mode, self._traced_in_queue = shared_flags.RESTING, max(self._traced_in_queue - 1, 0)
                batch = epoch.draw(fetch)
        finally:
            if epoch.drawn == epoch.length:
                epoch.end(complete=True)  # Lightning counts, and never asks for the batch after the last.
        self.delivered, self.unstepped, self.delivered_at = self.delivered + 1, self.unstepped + 1, time.monotonic()
        return batch

    def _check(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        batch = self._checks.next(epoch, fetch)
        self._probes.tick(self._checks.batches)
        if not self.is_checking:
            self.record()
        return batch

    def record(self, closing: bool = False) -> None:
        self._attested.batches, self.seen.delivered = self._checks.batches, self._drawn()
        self._session.log.revise(self._attested)
        self._session.log.revise(self.seen)
        if closing and self._timed:
            self._timed.close()


def _checked_batches(plan: Plan, length: int | None) -> int:
    """The script may run a single epoch, so where that is short the checks leave most of it to the timing."""
    wanted, replays = plan.batches, Pass.REPLAY in plan.passes
    if Pass.CHECKS not in plan.passes:
        return 0
    if Pass.TIMING not in plan.passes:
        return wanted
    if length is None or length <= wanted // 2:
        return wanted
    for_timing = wanted * (3 if replays else 2) // 2
    return min(wanted, max(length - for_timing - 1, wanted // 3, _FEWEST_CHECKED))
