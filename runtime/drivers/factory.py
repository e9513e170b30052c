"""The child process of `verify FILE:NAME`."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ..origins import Frame, describe_error, reports_dead_worker
from ..probes.suite import Suite
from ..session import Session
from ..timing.sampler import Sampler
from .scenarios import Scenarios
from .source import LoaderFailed, Source
from .targets import BadTarget, load, place_of
from .timed_passes import StepFailed, Timing


class Factory:
    def __init__(self, session: Session, suite: Suite | None, sampler: Sampler | None) -> None:
        self.session, self._suite, self._sampler = session, suite, sampler

    def run_named(self) -> NoReturn:
        plan = self.session.plan
        sys.argv[:] = [plan.target.rpartition(":")[0]]
        self.run(lambda: load(plan.target, plan.root), lambda: load(plan.step, plan.root), None)

    def run(self, get_target: Callable[[], Any], get_step: Callable[[], Any], place: Frame | None) -> NoReturn:
        session, plan = self.session, self.session.plan
        spec = plan.step
        try:
            step = self._guarded(get_step()) if spec else None
            spec = plan.target
            target = get_target()
            source = Source(session, target, place or place_of(spec, plan.root))
        except BadTarget as error:
            session.log.write("unloadable", spec=spec, text=str(error))
            self._exit()
        except BaseException as error:
            session.log.write("unloadable", spec=spec, text="\n" + describe_error(error)["text"])
            self._exit()
        session.list_user_files()
        try:
            if self._suite:
                Scenarios(session, self._suite, source, step).run()
            elif self._sampler:
                self._sampler.start()
                Timing(session, source, step).run()
        except (LoaderFailed, StepFailed, RuntimeError) as failure:
            cause = failure if isinstance(failure, RuntimeError) else failure.__cause__ or failure
            in_step = isinstance(failure, StepFailed) and not reports_dead_worker(cause)
            session.log.write("raised", in_step=in_step, **describe_error(cause))
            if self._suite:
                self._suite.census("crash")
                self._suite.compare("crash")
            self._exit()  # Inside the handler: freeing the failed iterator would wait 5 s for each worker.
        self._exit()

    def _guarded(self, step: Any) -> Callable[[Any], None]:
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
        self.session.log.write("finished")
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        atexit._run_exitfuncs()
        os._exit(0)
