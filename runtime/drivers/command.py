"""Measure the loaders of an unmodified command, in place, and end it when its course has been run."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from .. import shared_flags
from ..events.base import Reader
from ..events.restart import DrawnAhead
from ..events.run import Activity, DrawnOn, Ending, Exited, Finished, LoaderFacts, LoaderStarted, Raised
from ..families.creations import Creations
from ..families.iterations import Iterations
from ..families.registry import FAMILIES
from ..inspection.description import gradients_are_on
from ..origins import Stack, describe_error, is_own_error, raised_through
from ..passes.draw_on import draw_on, seconds_to_draw
from ..passes.epoch import Epoch
from ..plan import CHECKPOINTS, STEPS, Pass, Task
from ..probes.probe_set import ProbeSet
from ..restarts.checkpoints import CheckpointWatch
from ..session import DRIVER, HOOKS, Session, rank_and_world, worker_info
from ..sources.discovery import Discovery
from ..sources.functions import hook_source
from ..timing.profiler import StackProfiler
from .alarms import unless_stuck
from .audited_loader import AuditedLoader
from .choice import is_wanted
from .courses import Course
from .ending import flush_output, wait_to_be_ended
from .loaders import Loaders
from .onward import Onward
from .rehearsal import AfterRestart, UntilCheckpoint
from .steps import Steps
from .trainers import trainer_at_work
from .training import TrainingWatch

Fetch = Callable[[], Any]
_AGREED_ENDINGS = ("measured", "checkpointed")
"""All ranks come to these by themselves. Any other is one rank's, which the rest must follow."""
_WARM_UP_STEPS = 50


class Command:
    def __init__(
        self, session: Session, creations: Creations, iterations: Iterations, probes: ProbeSet, profiler: StackProfiler
    ) -> None:
        self.session, self.creations, self.iterations = session, creations, iterations
        self._probes, self._profiler, plan = probes, profiler, session.plan
        self.loaders, self._training = Loaders(), TrainingWatch(session)
        self._steps = Steps(session, self._training) if STEPS in plan.probes else None
        self._course = self._choose_course()
        self._onward = Onward(self, audits_others=Pass.RESTARTED not in plan.passes)
        self._exit_status: object = None
        self._ending: Ending = "measured"
        self._forked()
        session.on_fork.append(self._forked)
        session.on_exit.append(self._exited)
        profiler.on_tick = self._rest_if_helper
        self._install_hooks()

    def _choose_course(self) -> Course:
        if self._steps and Pass.CHECKPOINT in self.session.plan.passes:
            return UntilCheckpoint(self.session, self.loaders, self._steps)
        if self._steps:
            return AfterRestart(self.session, self.loaders, self._steps)
        return Course(self.session, self.loaders)

    def _install_hooks(self) -> None:
        session, plan, tracer = self.session, self.session.plan, self._probes.tracer
        for family in filter(lambda each: each.module, FAMILIES):
            session.imports.hook(family.module, functools.partial(family.hook, audit=self))
        for spec in plan.sources:
            hook_source(spec, self, tracer)
        if CHECKPOINTS in plan.probes:
            CheckpointWatch(session, self._steps_taken)
        model_calls = self._probes.model_calls
        model_calls.listeners.append(lambda model, inputs: self.loaders.note_model_call())
        if Pass.CHECKS in plan.passes and not plan.sources:
            Discovery(self, tracer, model_calls)
        self._training.before_backward.append(self._end_if_no_loader_comes)
        self._hook_exit()

    def _forked(self) -> None:
        self.loaders.clear()
        self._owners: weakref.WeakKeyDictionary[Epoch, AuditedLoader] = weakref.WeakKeyDictionary()
        self._open_epochs: dict[AuditedLoader, tuple[Epoch, Fetch]] = {}
        """For a rehearsal, which draws on from every loader that trains."""
        self._inside = threading.local()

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

    def _steps_taken(self) -> int:
        if self._steps is None:
            return self._training.backwards
        self._steps.settle()
        return self._steps.count

    @property
    def trains_on_a_loader(self) -> bool:
        """On an object, and not on a function."""
        return any(each.seen.trains and each.facts.family != "function" for each in self.loaders)

    @property
    def reads_a_loader(self) -> bool:
        return any(each.is_in_an_epoch and each.facts.family != "function" for each in self.loaders)

    def _end_if_no_loader_comes(self) -> None:
        """A program may warm up on made-up batches, but not for long."""
        has_waited = self._training.backwards > max(self.session.plan.batches, _WARM_UP_STEPS)
        if has_waited and not self.session.flags[shared_flags.BATCHES] and not self.is_nested:
            self._finish("no-loader")

    @property
    def batches(self) -> int:
        return sum(each.delivered for each in self.loaders)

    @property
    def is_nested(self) -> bool:
        session = self.session
        is_worker = session.serves_loader or (session.is_child and worker_info() is not None)
        return getattr(self._inside, "value", False) or is_worker or session.is_throwaway

    def outside_loader(self, work: Callable[[], None]) -> None:
        """Runs it as the program's own code would, though one of its loaders is waiting for a batch."""
        reader, was_inside, self._inside.value = self.session.reader, getattr(self._inside, "value", False), False
        try:
            work()
        finally:
            self._inside.value, self.session.reader = was_inside, reader

    def begin_epoch(self, key: str, made: Stack, facts: LoaderFacts, loader: object = None) -> Epoch:
        session, (rank, world) = self.session, rank_and_world()
        session.has_consumed, self.loaders.world = True, max(world, self.loaders.world)
        if self._onward.has_begun:
            self._onward.epoch_begins(key, made)
        if key not in self.loaders.by_key:
            session.reader = Reader(key, rank)
            audited = AuditedLoader(self._probes, session.reader, made, facts, is_wanted(session.plan, made))
            self.loaders.by_key[key] = audited
            session.log.write(LoaderStarted.here(facts, made, world, audited.is_wanted))
            session.list_user_files()
        audited = self.loaders.by_key[key]
        audited.prepare_epoch()
        self._switch_to(audited)
        self._profiler.start()
        epoch = audited.begin_epoch(facts.length)
        self._owners[epoch] = audited
        return epoch

    def _switch_to(self, loader: AuditedLoader) -> None:
        if self.session.reader.loader != loader.reader.loader:
            self.session.reader = loader.reader
        self._probes.start() if loader.is_checking else self._probes.stop()

    def next(self, epoch: Epoch, fetch: Fetch) -> Any:
        loader = self._owners.get(epoch)
        if loader is None:  # It was begun before a fork.
            return fetch()
        self._inside.value = True
        try:
            return self._next(loader, epoch, fetch)
        except StopIteration:
            self.loaders.note_end(loader)
            self._open_epochs.pop(loader, None)
            if self._onward.has_begun:
                loader.record()
            raise
        except Exception as error:
            self._record_error(error)
            raise
        finally:
            self._inside.value = False

    def _next(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> Any:
        self._credit_step()
        self.loaders.note_turn(loader)
        self._switch_to(loader)
        if not loader.delivered and gradients_are_on():
            self._note_trainer()
        if not self._onward.has_begun:
            self._advance(loader, epoch, fetch)
        batch = self._onward.next(loader, epoch, fetch) if self._onward.has_begun else loader.next(epoch, fetch)
        loader.seen.with_gradients |= gradients_are_on()
        self.loaders.note_delivery(loader)
        if self._steps:
            self._steps.delivered(epoch)
        if self._steps and loader.seen.trains:
            self._open_epochs[loader] = epoch, fetch
        self._exit_status = None
        self.session.flags[shared_flags.BATCHES] += 1
        self.session.beat()
        return batch

    def _credit_step(self) -> None:
        if self._steps:
            self._steps.settle()
        if self._training.has_stepped:
            self._training.has_stepped = False
            self.loaders.credit_step()

    def _note_trainer(self) -> None:
        with self.session.own_work(HOOKS):
            if trainer := trainer_at_work():
                self.session.log.write(trainer.describe())

    def _advance(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> None:
        """Go on to the pass that the next batch belongs to, or past the end of the course."""
        plan, others = self.session.plan, self.loaders.other_than(loader)
        leads = loader.seen.trains or bool(plan.loader) or not any(each.seen.trains for each in others)
        loader.advance(epoch, fetch, may_replay=leads and epoch.can_draw_ahead)
        ending = self._course.ending(loader, epoch)
        if ending is None:
            return
        self._ending = ending
        self.session.flags[shared_flags.ENDING] |= ending not in _AGREED_ENDINGS
        self._open_epochs.pop(loader, None)
        for other, (its_epoch, its_fetch) in self._open_epochs.items():
            if other.steps_in_a_row:
                self.draw_on(other, its_epoch, its_fetch)
        self._open_epochs.clear()
        if ending == "measured" and loader.seen.trains and Pass.ONWARD in plan.passes:
            self._onward.begin(loader, epoch, fetch, self._course.wants_next_epoch(loader, epoch))
            self._switch_to(loader)
        else:
            self.draw_on(loader, epoch, fetch)
            if ending == "checkpointed" and Task.SURVEY in plan.tasks:
                self._onward.end_with_the_others()
            self.finish()

    def draw_on(self, loader: AuditedLoader, epoch: Epoch, fetch: Fetch) -> None:
        """A loader may wait for the model, as one of rollouts does. With the model idle, that is no hang."""
        session = self.session
        if not (Pass.DRAW_ON in session.plan.passes and self._course.draws_on(loader, epoch)):
            return

        def give_up() -> None:
            session.log.write(DrawnOn("stall"))
            session.leave_loader()
            self.finish()

        self._switch_to(loader)
        self._probes.stop()
        if self._steps:
            session.log.write(DrawnAhead(epoch.number))
        with unless_stuck(2 * seconds_to_draw(session.plan), give_up):
            draw_on(session, epoch, fetch, loader.facts, at_least=session.plan.batches if self._steps else 0)

    def _record_error(self, error: Exception) -> None:
        if is_own_error(error) and not any(frame.function == "pull" for frame in raised_through(error)):
            self.session.fail(DRIVER, error)
            self._finish("own-fault")
        if self._onward.is_reading_unasked:
            return
        self.session.log.write(Raised(describe_error(error)))
        self._probes.snapshot("crash")
        for loader in self.loaders:
            loader.record()

    def save_results(self, runs_dry: bool = True, moment: str = "stop") -> None:
        """All that is known so far. The dry runs of loaders that have had theirs are not repeated."""
        with self.session.own_work(DRIVER):
            self._credit_step()
            self._probes.compare(moment)
            self._probes.stop()
            for loader in self.loaders:
                loader.record(closing=True)
            self.session.list_user_files()
            self.session.flush()
            if runs_dry:
                self.session.log.write(Activity("dry-run"))
                compares = self.loaders.world > 1 or bool(self.session.plan.tuned)
                has_splits = self._may_have_splits()
                self._probes.dry_runs.run(
                    {each.reader.loader: each.orders(compares, has_splits) for each in self.loaders}
                )

    def _may_have_splits(self) -> bool:
        """A program that has yet to end its first epoch may still make its loader for evaluation."""
        if len(self.loaders.by_key) > 1 or self.creations.unused() or self._steps:
            return True
        return self._onward.has_begun and all(each.epochs < 2 for each in self.loaders)

    def _exited(self) -> None:
        if not self.loaders.by_key:
            return
        error, status = getattr(sys, "last_value", None), self._exit_status
        failure = describe_error(error).last_line if error else f"sys.exit({status!r})" if status else ""
        if self._onward.has_begun:
            self.save_results()  # It may have ended only because we cut its epoch.
        else:
            self.save_results(runs_dry=not failure, moment="end")
        self.session.log.write(Exited(failure))

    def start_again(self) -> NoReturn:
        self._finish("source-found")

    def finish(self) -> NoReturn:
        self._finish(self._ending)

    def _finish(self, ending: Ending) -> NoReturn:
        """Every rank comes here at the same batch, so none is left alone in a collective call."""
        self.session.flags[shared_flags.ENDING] |= ending not in _AGREED_ENDINGS
        self.save_results(runs_dry=ending not in ("own-fault", "source-found"))
        self._course.before_kill()
        flush_output()
        self.session.log.write(Finished(ending))
        wait_to_be_ended(self.session)
