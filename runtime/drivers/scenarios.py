"""A factory under the probes: repeated epochs, early breaks and consumer errors, with a snapshot after each."""

from __future__ import annotations

import contextlib
import gc
import time

from .. import shared_flags
from ..dry_run.iterables import read_iterable
from ..dry_run.orders import orders_after
from ..events.run import Activity
from ..passes.draw_on import draw_on
from ..passes.epoch import Epoch
from ..plan import LEDGER, Pass, Task
from ..probes.checks_pass import ChecksPass
from ..probes.probe_set import ProbeSet
from ..samples.shards import note_endless, shards_in_progress
from ..state.generators import global_generators, state_digest
from .factory_loader import FactoryLoader, Fetch
from .resume import ResumePass
from .timing import Step

_BREAKS, _ERRORS = 3, 2
_EARLY_STOP = 2
_SHORT_EPOCH = 16
_FEWEST_STEPPED, _MOST_STEPPED, _STEPPED_SECONDS = 3, 12, 0.5
"""The step is called so that its loss shows the targets."""
_WATCHED_BATCHES = range(1, 4)
_BRIEF_SETTLE, _LONG_SETTLE = 0.05, 2.0
# Resuming goes through about fifteen epochs.
_RESUMED_EPOCH_SECONDS = 6.0


class _ConsumerError(Exception):
    pass


class Scenarios:
    def __init__(self, probes: ProbeSet, loader: FactoryLoader, step: Step | None) -> None:
        self._session, self._probes, self._loader, self._step = probes.session, probes, loader, step
        self._checks = ChecksPass(probes)
        self._limit = self._session.plan.batches + 1  # One more, to see an epoch of just that length end.
        self._first: Epoch | None = None
        self._draws_for_each_batch = False

    def run(self) -> None:
        session, probes, loader, plan = self._session, self._probes, self._loader, self._session.plan
        probes.target = lambda: loader.loader
        probes.start()  # An earlier factory's scenarios have stopped them.
        probes.snapshot("built")
        self._repeat("epoch", (plan.epochs or 1) if loader.can_repeat else 1)
        if Pass.BREAKS in plan.passes and loader.can_repeat:
            self._repeat("break", _BREAKS)
            self._repeat("error", _ERRORS)
        session.log.write(Activity("drop"))
        if Pass.BREAKS in plan.passes and loader.can_rebuild:
            self._outlive()
        probes.compare("end")
        session.log.write(probes.attest(self._checks.batches))
        probes.stop()
        session.flush()
        first = self._first
        assert first
        session.log.write(Activity("dry-run"))
        compares = bool(plan.world or plan.tuned) or session.rank_was_asked
        orders = orders_after(first, loader.facts, compares, bool(plan.evaluation))
        probes.dry_runs.run({session.reader.loader: orders})
        if (
            Task.FIXED_SEED in plan.tasks
            and self._draws_for_each_batch
            and not first.has_inner_loader
            and loader.can_repeat
        ):
            read_iterable(session, loader.iterate, orders)
        if Pass.RESUME in plan.passes and loader.facts.resumable and loader.can_rebuild:
            is_quick = first.seconds < max(_RESUMED_EPOCH_SECONDS, plan.timeout / 10)
            is_short = first.ran_out and first.drawn <= plan.batches and is_quick
            ResumePass(session, loader, first.drawn if is_short else None).run()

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
        epoch, fetch = self._loader.begin(is_true_epoch=scenario == "epoch", is_recorded=scenario == "epoch")
        while epoch.drawn < limit:
            watches_draws = not self._first and epoch.drawn in _WATCHED_BATCHES and not epoch.has_inner_loader
            before = self._random_states() if watches_draws else None
            try:
                batch = self._checks.next(epoch, fetch)
            except StopIteration:
                break
            self._draws_for_each_batch |= before is not None and before != self._random_states()
            self._session.flags[shared_flags.BATCHES] += 1
            if self._step and not self._first and self._wants_step(epoch):
                self._step(batch)
            del batch
            self._probes.tick(epoch.drawn)
        self._probes.epoch_ended(epoch.ran_out)
        if not self._first:
            self._first = epoch
            self._limit = 2 * self._limit if epoch.ran_out else min(self._limit, _SHORT_EPOCH)
            if not epoch.ran_out and Pass.DRAW_ON in self._session.plan.passes:
                self._draw_on(epoch, fetch)
        epoch.end(epoch.ran_out)
        self._session.enter_loader()  # Its clean-up may hang, or swallow an error.
        if scenario == "error":
            raise _ConsumerError

    def _wants_step(self, epoch: Epoch) -> bool:
        is_quick = time.perf_counter() - epoch.began < _STEPPED_SECONDS
        return epoch.drawn <= (_MOST_STEPPED if is_quick else _FEWEST_STEPPED)

    def _random_states(self) -> list[str]:
        with self._probes.tracer.switched(on=False):
            return [state_digest(each) for each in global_generators().values()]

    def _draw_on(self, epoch: Epoch, fetch: Fetch) -> None:
        self._probes.stop()
        with self._session.own_work(LEDGER):
            if not self._loader.facts.length and shards_in_progress(fetch.args[0])[1]:
                note_endless(self._session, epoch.reader)
        draw_on(self._session, epoch, fetch, self._loader.facts)
        self._session.mode = shared_flags.CHECKING
        self._probes.start()
        self._session.log.write(Activity("epoch"))

    def _settle(self, expected: int, patience: float) -> int:
        """Wait for threads, processes and streams to come down to `expected`, and return how many there are."""
        deadline = time.monotonic() + patience
        self._loader.call(gc.collect)
        while (left := self._probes.leftovers()) > expected and time.monotonic() < deadline:
            time.sleep(0.01)
            self._session.beat()
        return left
