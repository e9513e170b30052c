"""The child process of `verify FILE:NAME`."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ..events.base import Reader
from ..events.run import Finished, Raised, TargetFailed
from ..families.creations import Creations
from ..origins import Frame, describe_error, is_own_error, reports_dead_worker
from ..plan import Pass
from ..probes.probe_set import ProbeSet
from ..scan.scanner import scan
from ..session import DRIVER, Session, rank_and_world
from ..targets import BadTarget, load, module_name, place_of
from ..timing.profiler import StackProfiler
from . import world
from .ending import flush_output, wait_to_be_ended
from .factory_loader import FactoryLoader, LoaderFailed
from .scenarios import Scenarios
from .timing import Step, StepFailed, time_loader


class Factory:
    def __init__(self, session: Session, creations: Creations, instrument: ProbeSet | StackProfiler) -> None:
        self.session, self._creations, self._instrument = session, creations, instrument

    def run_named(self) -> NoReturn:
        plan = self.session.plan
        world.prepare(self.session, None)
        sys.argv[:] = [plan.target.rpartition(":")[0]]
        if sys.version_info >= (3, 14):
            self.session.imports.hook("multiprocessing.forkserver", self._preload_target)
        self._run(lambda spec: load(spec, plan.root), None)

    def run_in_fork(self, find: Callable[[str], Any], place: Frame | None) -> NoReturn:
        """`find` gives what the plan's target, step and evaluation name."""
        run = functools.partial(self._run, find, place)
        world.prepare(self.session, run)
        run()

    def _preload_target(self, forkserver: Any) -> None:
        """The fork server imports a script once for all its workers, and here the target stands for the script."""
        plan = self.session.plan
        forkserver.set_forkserver_preload([module_name(plan.target.rpartition(":")[0], plan.root)[0]])

    def _run(self, find: Callable[[str], Any], place: Frame | None) -> NoReturn:
        session, plan = self.session, self.session.plan
        session.is_child = False
        session.reader = Reader(rank=rank_and_world()[0] if plan.world else 0)
        spec = plan.step
        try:
            step = self._guarded(find(spec)) if spec else None
            targets = {}
            for spec in (plan.target, *plan.evaluation):
                targets[spec] = find(spec)
            world.join_group(session)
            loaders = {}
            for spec, target in targets.items():  # All are made first, as a script makes them.
                key = "" if spec == plan.target else spec
                session.reader = Reader(key, session.reader.rank)
                loaders[key] = FactoryLoader(session, self._creations, target, place or place_of(spec, plan.root))
        except BadTarget as error:
            session.log.write(TargetFailed(spec, str(error)))
            self._exit()
        except BaseException as error:
            if is_own_error(error):
                session.fail(DRIVER, error)
            else:
                session.log.write(TargetFailed(spec, "\n" + describe_error(error).text))
            self._exit()
        session.list_user_files()
        try:
            for key, loader in loaders.items():
                session.reader = Reader(key, session.reader.rank)
                self._measure(loader, None if key else step)
        except Exception as failure:
            self._record(failure)
            self._exit()  # Inside the handler: freeing the failed iterator would wait 5 s for each worker.
        self._exit()

    def _measure(self, loader: FactoryLoader, step: Step | None) -> None:
        if isinstance(self._instrument, ProbeSet):
            Scenarios(self._instrument, loader, step).run()
        elif Pass.SCAN in self.session.plan.passes:
            scan(self.session, loader.loader, has_splits=bool(self.session.plan.evaluation))
        elif not self.session.reader.loader:
            self._instrument.start()
            time_loader(self.session, loader, step)

    def _record(self, failure: Exception) -> None:
        cause = failure if reports_dead_worker(failure) else failure.__cause__
        if cause is None or not (cause is failure or isinstance(failure, (LoaderFailed, StepFailed))):
            self.session.fail(DRIVER, failure)
            return
        in_step = isinstance(failure, StepFailed) and not reports_dead_worker(cause)
        self.session.log.write(Raised(describe_error(cause), in_step))
        if isinstance(self._instrument, ProbeSet):
            self._instrument.snapshot("crash")
            self._instrument.compare("crash")

    def _guarded(self, step: Any) -> Step:
        if not callable(step):
            raise BadTarget(f"it is a {type(step).__name__}, and a step is a function that takes a batch")

        def run(batch: Any) -> None:
            try:
                step(batch)
            except BaseException as error:
                raise StepFailed from error
            self.session.beat()

        return run

    def _exit(self) -> NoReturn:
        """Runs the user's atexit handlers, but waits for no thread that the loader has left behind."""
        self.session.list_user_files()
        self.session.flush()
        flush_output()
        self.session.log.write(Finished())
        if self.session.plan.world > 1:
            wait_to_be_ended(self.session)  # Other ranks may still need this one's end of the group.
        atexit._run_exitfuncs()
        os._exit(0)
