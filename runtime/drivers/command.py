"""Measure the loaders of an unmodified command, in place, and end it when the one that trains has been measured."""

from __future__ import annotations

import functools
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from .. import shared_flags
from ..events.base import Reader
from ..events.run import Activity, DrawnOn, Ending, Exited, Finished, LoaderFacts, LoaderStarted, Raised
from ..families.creations import Creations
from ..families.registry import FAMILIES
from ..families.source_function import hook_source
from ..origins import Stack, describe_error, is_own_error, raised_through
from ..passes.draw_on import draw_on, seconds_to_draw
from ..passes.epoch import Epoch
from ..plan import Pass
from ..probes.probe_set import ProbeSet
from ..session import DRIVER, Session, rank_and_world, worker_info
from ..timing.profiler import StackProfiler
from .audited_loader import AuditedLoader
from .choice import is_wanted
from .ending import flush_output, wait_to_be_ended
from .patience import LONG_WAIT, Patience
from .training import TrainingWatch, gradients_are_on


class Command:
    def __init__(self, session: Session, creations: Creations, probes: ProbeSet, profiler: StackProfiler) -> None:
        self.session, self.creations, self._probes, self._profiler = session, creations, probes, profiler
        self._training, self._patience = TrainingWatch(session), Patience(session.plan.timeout)
        self._forked()
        self._exit_status: object = None
        session.on_fork.append(self._forked)
        session.on_exit.append(self._exited)
        profiler.on_tick = self._rest_if_helper
        for family in filter(lambda each: each.module, FAMILIES):
            session.imports.hook(family.module, functools.partial(family.hook, audit=self))
        for spec in session.plan.sources:
            hook_source(spec, self, probes.tracer)
        self._hook_exit()

    def _forked(self) -> None:
        self._loaders: dict[str, AuditedLoader] = {}
        self._owners: weakref.WeakKeyDictionary[Epoch, AuditedLoader] = weakref.WeakKeyDictionary()
        self._unstepped: list[AuditedLoader] = []
        """Those that have delivered since the last backward pass, the latest last."""
        self._last: AuditedLoader | None = None
        self._in_a_row, self._world = 0, 1
        self._inside = threading.local()
        self._wanted_at = time.monotonic()

    def _hook_exit(self) -> None:
        """Behind a pipe, the supervisor cannot see the script's status."""
        original = sys.exit

        @functools.wraps(original)
        def exit(status: Any = None, /) -> NoReturn:
            self._exit_status = status
            original(status)

        sys.exit = exit

    def _rest_if_helper(self) -> None:
        session = self.session
        if session.serves_loader and worker_info() is None and session.mode != shared_flags.CHECKING:
            self._probes.rest()

    @property
    def is_nested(self) -> bool:
        session = self.session
        is_worker = session.serves_loader or (session.is_child and worker_info() is not None)
        return getattr(self._inside, "value", False) or is_worker or session.is_throwaway

    def begin_epoch(self, key: str, made: Stack, facts: LoaderFacts, loader: object = None) -> Epoch:
        session, (rank, world) = self.session, rank_and_world()
        session.has_consumed, self._world = True, max(world, self._world)
        if key not in self._loaders:
            session.reader = Reader(key, rank)
            self._loaders[key] = AuditedLoader(self._probes, session.reader, facts, is_wanted(session.plan, made))
            session.log.write(LoaderStarted.here(facts, made, world, self._loaders[key].is_wanted))
            session.list_user_files()
        audited = self._loaders[key]
        self._switch_to(audited)
        self._profiler.start()
        epoch = audited.begin_epoch(facts.length)
        self._owners[epoch] = audited
        return epoch

    def _switch_to(self, loader: AuditedLoader) -> None:
        if self.session.reader.loader != loader.reader.loader:
            self.session.reader = loader.reader
        self._probes.start() if loader.is_checking else self._probes.stop()

    def _credit_step(self) -> None:
        """A backward pass belongs to the loader that delivered last, and to those that are drawn along with it."""
        self._training.has_stepped = False
        if not self._unstepped:
            return
        most = self._unstepped[-1].unstepped
        for loader in self._loaders.values():
            is_along = loader in self._unstepped and loader.unstepped <= most and loader.seen.with_gradients
            if is_along or loader is self._unstepped[-1]:
                loader.stepped()
            else:
                loader.steps_in_a_row = 0
        for loader in self._unstepped:
            loader.unstepped = 0
        self._unstepped = []

    def _note_turn(self, loader: AuditedLoader) -> None:
        """Validation is no part of a training step. Two loaders that are zipped take turns instead."""
        self._in_a_row, self._last = self._in_a_row + 1 if loader is self._last else 1, loader
        for other in self._loaders.values() if len(self._loaders) > 1 else ():
            is_along = loader.seen.trains or (self._in_a_row <= 2 and not other.seen.trains)
            if other is not loader and (loader.is_checking or not is_along):
                other.interrupt()

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        loader = self._owners.get(epoch)
        if loader is None:  # It was begun before a fork.
            return fetch()
        self._inside.value = True
        try:
            return self._next(loader, epoch, fetch)
        except StopIteration:
            if loader in self._unstepped[:-1] or (loader in self._unstepped and not loader.seen.trains):
                loader.steps_in_a_row = 0
            raise
        except Exception as error:
            self._record_error(error)
            raise
        finally:
            self._inside.value = False

    def _next(self, loader: AuditedLoader, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        if self._training.has_stepped:
            self._credit_step()
        self._note_turn(loader)
        self._switch_to(loader)
        others = [each for each in self._loaders.values() if each is not loader]
        leads = loader.seen.trains or bool(self.session.plan.loader) or not any(each.seen.trains for each in others)
        loader.advance(epoch, fetch, may_replay=leads)
        if ending := self._ending(loader, epoch, others):
            self.session.flags[shared_flags.ENDING] |= ending != "measured"
            if Pass.DRAW_ON in self.session.plan.passes and loader.lacks_whole_epoch(epoch):
                self._draw_on(loader, epoch, fetch, ending)
            self._finish(ending)
        batch = loader.next(epoch, fetch)
        loader.seen.with_gradients |= gradients_are_on()
        self._unstepped = [*(each for each in self._unstepped if each is not loader), loader]
        self._exit_status = None
        self.session.flags[shared_flags.BATCHES] += 1
        self.session.beat()
        return batch

    def _draw_on(self, loader: AuditedLoader, epoch: Epoch, fetch: Callable[[], Any], ending: Ending) -> None:
        """A loader may wait for the model, as one of rollouts does. With the model idle, that is no hang."""

        def give_up(*_: object) -> None:
            self.session.log.write(DrawnOn("stall"))
            self.session.leave_loader()
            self._finish(ending)

        self._probes.stop()
        can_interrupt = threading.current_thread() is threading.main_thread()
        if can_interrupt:
            signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, 2 * seconds_to_draw(self.session.plan))
        try:
            draw_on(self.session, epoch, fetch, loader.facts)
        finally:
            if can_interrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)

    def _ending(self, loader: AuditedLoader, epoch: Epoch, others: list[AuditedLoader]) -> Ending | None:
        if self.session.flags[shared_flags.ENDING]:
            return "untrained"
        if not loader.is_wanted:
            return "not-named" if time.monotonic() - self._wanted_at > LONG_WAIT * self.session.plan.timeout else None
        self._wanted_at = time.monotonic()
        if not loader.is_done:
            return None
        if loader.seen.trains:
            along = (each for each in others if each.is_wanted and each.seen.trains and each.steps_in_a_row)
            return "measured" if all(each.is_done for each in along) else None
        if Pass.TIMING not in self.session.plan.passes or not self.session.plan.trains:
            return "measured"
        if self.session.plan.loader and (not loader.seen.with_gradients or any(each.seen.trains for each in others)):
            return "measured"
        return "untrained" if self._patience.has_run_out(loader, epoch, others) else None

    def _record_error(self, error: Exception) -> None:
        if is_own_error(error) and not any(frame.function == "pull" for frame in raised_through(error)):
            self.session.fail(DRIVER, error)
            self._finish("own-fault")
        self.session.log.write(Raised(describe_error(error)))
        self._probes.snapshot("crash")
        for loader in self._loaders.values():
            loader.record()

    def _wrap_up(self, moment: str, runs_dry: bool) -> None:
        with self.session.own_work(DRIVER):
            if self._training.has_stepped:
                self._credit_step()
            self._probes.compare(moment)
            self._probes.stop()
            for loader in self._loaders.values():
                loader.record(closing=True)
            self.session.list_user_files()
            self.session.flush()
            if runs_dry:
                self.session.log.write(Activity("dry-run"))
                compares = self._world > 1 or bool(self.session.plan.tuned)
                self._probes.dry_runs.run({key: each.orders(compares) for key, each in self._loaders.items()})

    def _exited(self) -> None:
        if not self._loaders:
            return
        error, status = getattr(sys, "last_value", None), self._exit_status
        failure = describe_error(error).last_line if error else f"sys.exit({status!r})" if status else ""
        self._wrap_up("end", runs_dry=not failure)
        self.session.log.write(Exited(failure))

    def _finish(self, ending: Ending) -> NoReturn:
        """Every rank comes here at the same batch, so none is left alone in a collective call."""
        self.session.flags[shared_flags.ENDING] |= ending != "measured"
        self._wrap_up("stop", runs_dry=ending != "own-fault")
        flush_output()
        self.session.log.write(Finished(ending))
        wait_to_be_ended(self.session)
