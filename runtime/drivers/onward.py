"""Go on past a long training epoch, to the command's evaluation and to the start of its next epoch.

The training loader has been measured by then, so nothing that happens from here on can cost its results.
"""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from .. import shared_flags
from ..events.restart import DrawnAhead
from ..events.run import Activity, EpochCut, ReadFailed, ReadUnasked
from ..families.creations import Creations
from ..families.iterations import Iterations
from ..inspection.description import gradients_are_on, is_data_loader
from ..inspection.syntax import loop_around
from ..origins import Stack, describe_error
from ..passes.draw_on import seconds_to_draw
from ..passes.epoch import Epoch
from ..session import HOOKS, Session
from .alarms import unless_stuck
from .audited_loader import AuditedLoader
from .choice import is_wanted
from .cutting import cut, has_an_end
from .loaders import Loaders
from .trainers import Trainer, Undo, trainer_at_work

Fetch = Callable[[], Any]
_START_OF_EPOCH = 16


class Driver(Protocol):
    session: Session
    creations: Creations
    iterations: Iterations
    loaders: Loaders

    def draw_on(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> None: ...

    def save_results(self) -> None: ...

    def outside_loader(self, work: Callable[[], None]) -> None: ...

    def finish(self) -> NoReturn: ...


class Onward:
    def __init__(self, driver: Driver, audits_others: bool) -> None:
        """Without `audits_others`, only the next epoch is wanted."""
        self._driver, self._session, self._audits_others = driver, driver.session, audits_others
        self.has_begun = self.is_reading_unasked = False
        self._training: list[AuditedLoader] = []
        self._cut_epoch: Epoch | None = None
        self._held: deque[Any] = deque()
        self._undo: Undo | None = None
        self._can_end = self._next_epoch_is_true = False
        self._deadline = 0.0
        self._made_for_us: list[Any] = []

    def begin(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch, wants_next_epoch: bool) -> None:
        """Ends the run where there is nothing more to reach."""
        session, driver, trainer = self._session, self._driver, trainer_at_work()
        self._can_end = has_an_end(session, loader.facts) and (wants_next_epoch or self._lacks_evaluation(trainer))
        if trainer and (self._can_end or self._lacks_evaluation(trainer)):
            with session.own_work(HOOKS):
                self._undo = trainer.evaluate_after_next_step()
        if self._undo:
            self._hold_a_step(loader, epoch, fetch)
        driver.draw_on(loader, epoch, fetch)
        self.has_begun, self._cut_epoch = True, epoch
        self._training = [each for each in driver.loaders if each.seen.trains]
        self._deadline = time.monotonic() + session.plan.timeout
        if not (self._can_end or self._held):
            self._finish()
        driver.save_results()
        session.log.write(EpochCut(reader=loader.reader))
        session.log.write(Activity("onward"))
        if not trainer and not loop_around(sys._getframe()).is_repeated:
            self._read_unused()  # The program may end with this epoch.
        self._deadline = time.monotonic() + session.plan.timeout
        if wants_next_epoch:
            loader.check_next_epoch(_START_OF_EPOCH)

    def _lacks_evaluation(self, trainer: Trainer | None) -> bool:
        """A trainer's first look at its evaluation, as Lightning's sanity check, is no epoch."""
        others = [each for each in self._driver.loaders if not each.seen.trains]
        if self._audits_others and trainer and not any(each.has_been_read for each in others):
            with self._session.own_work(HOOKS):
                return trainer.evaluates
        return False

    def _hold_a_step(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> None:
        """The trainer evaluates after one more step, and drawing on may leave it no batch for that."""
        self._session.mode = shared_flags.RESTING
        try:
            for _ in range(max(loader.seen.batches_per_step, 1)):
                self._held.append(epoch.draw(fetch))
        except StopIteration:
            pass

    def epoch_begins(self, key: str, made: Stack) -> None:
        if self._is_training(key, made) and not self._next_epoch_is_true and not self.is_reading_unasked:
            self._finish()

    def _is_training(self, key: str, made: Stack) -> bool:
        is_known = any(each.reader.loader == key or each.made == made for each in self._training)
        is_other = key in self._driver.loaders.by_key and not self._driver.loaders.by_key[key].seen.trains
        return is_known and gradients_are_on() and not (is_other and self._audits_others)

    def next(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> Any:
        if epoch is self._cut_epoch:
            return self._held.popleft() if self._held else self._end_training_epoch(loader, epoch, fetch)
        is_late = time.monotonic() > self._deadline or self._session.flags[shared_flags.ENDING]
        if not epoch.drawn and not self.is_reading_unasked and self._is_training(loader.reader.loader, loader.made):
            self._look_at_start(loader, epoch, fetch)
        if not self.is_reading_unasked and (is_late or (loader.seen.trains and loader not in self._training)):
            self._finish()
        if epoch.was_abandoned:
            raise StopIteration
        if loader not in self._training and self._has_had_enough(loader, epoch):
            self._driver.draw_on(loader, epoch, fetch)
            if self.is_reading_unasked:
                epoch.abandon()
            else:
                cut(self._session, self._driver.iterations, epoch, fetch, loader.facts)
            self._driver.save_results()
            raise StopIteration
        batch = loader.next(epoch, fetch)
        if epoch.drawn == epoch.length:
            loader.record()
        return batch

    def _has_had_enough(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        """Ranks must end an epoch at one batch, which no clock can promise."""
        if epoch.drawn == epoch.length or epoch.ran_out:
            return False
        is_alone = self._driver.loaders.world == 1 or self.is_reading_unasked
        is_slow = (
            is_alone and epoch.drawn > 1 and time.perf_counter() - epoch.began > seconds_to_draw(self._session.plan)
        )
        return is_slow or epoch.drawn >= self._session.plan.batches

    def _end_training_epoch(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> NoReturn:
        if self._undo:
            self._undo()
            self._undo = None
        if not self._can_end:
            self._finish()
        if not epoch.was_abandoned:
            self._next_epoch_is_true = cut(self._session, self._driver.iterations, epoch, fetch, loader.facts)
        raise StopIteration

    def _look_at_start(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> NoReturn:
        try:
            while epoch.drawn < _START_OF_EPOCH:
                loader.next(epoch, fetch)
        except StopIteration:
            pass
        self._session.log.write(DrawnAhead(epoch.number, reader=loader.reader))
        self._finish()

    def end_with_the_others(self) -> NoReturn:
        """For a rehearsal, which kills the command before it evaluates."""
        self.has_begun, self._training = True, [each for each in self._driver.loaders if each.seen.trains]
        trainer = trainer_at_work()
        if trainer and self._lacks_evaluation(trainer):
            self._driver.outside_loader(lambda: self._made_for_us.extend(trainer.make_evaluation_loaders()))
        self._finish()

    def _finish(self) -> NoReturn:
        self._read_unused()
        self._driver.finish()

    def _read_unused(self) -> None:
        """Loaders that the program has made and not yet come to, as where it evaluates every so many steps."""
        creations, plan = self._driver.creations, self._session.plan
        deadline = time.monotonic() + plan.timeout
        self.is_reading_unasked = True
        for loader in creations.unused() if self._audits_others else ():
            if is_data_loader(loader) and is_wanted(plan, creations.of(loader)) and time.monotonic() < deadline:
                self._driver.outside_loader(lambda loader=loader: self._read(loader))  # type: ignore[misc]
        self.is_reading_unasked = False

    def _read(self, loader: Any) -> None:
        """It may need something that the program has not done yet, so a failure here is no finding."""
        session = self._session
        seconds = max(session.plan.timeout / 2, 3 * seconds_to_draw(session.plan))

        def give_up() -> None:
            session.log.write(ReadFailed(f"it was not read within {seconds:.0f} s"))
            session.leave_loader()
            self._driver.finish()

        try:
            with unless_stuck(seconds, give_up), sys.modules["torch"].no_grad():
                batches = iter(loader)
                session.log.write(ReadUnasked())
                deque(batches, maxlen=0)
        except Exception as error:
            session.log.write(ReadFailed(describe_error(error).last_line))
