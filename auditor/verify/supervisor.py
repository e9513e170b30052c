"""Carry out one plan in a child process, within its bounds, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO

from loadaudit.auditor.report.secrets import Secrets
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.completion import Completion
from loadaudit.auditor.verify.event_files import EventFiles
from loadaudit.auditor.verify.isolation import ranks
from loadaudit.auditor.verify.isolation.keeper import Child
from loadaudit.auditor.verify.isolation.views import Isolation, View
from loadaudit.auditor.verify.launch import Program
from loadaudit.auditor.verify.load import Load
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime import shared_flags
from loadaudit.runtime.events.log import STACKS_SIGNAL
from loadaudit.runtime.events.run import ProcessStarted
from loadaudit.runtime.plan import Plan

_POLL = 0.03
_POLL_FOR_RANKS = 0.25
_KEPT_OUTPUT = 8000
# Outside the loader, a process that is visibly at work, say building a model, gets this many timeouts.
_BUSY_TIMEOUTS = 10


@dataclass
class Watch:
    """How the caller follows a run."""

    timeout: float
    on_progress: Callable[[str, int, int | None], None] = lambda activity, count, total: None
    on_output: Callable[[str], None] | None = None
    heading: str = ""
    deadline: float = math.inf
    """By `time.monotonic`. A run that goes on past it is interrupted."""


def supervise(
    isolation: Isolation,
    command: Program,
    plan: Plan,
    watch: Watch,
    loader_timeout: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> Run:
    with isolation.view() as view:
        plan._replace(root=view.cwd).save(view.folder)
        shared_flags.create_flags(view.folder)
        supervision = _Supervision(view, plan, watch, loader_timeout or watch.timeout)
        try:
            supervision.start(command, variables)
            supervision.wait()
        except KeyboardInterrupt:
            if not supervision.completion.keeps_partial_result:
                raise
            supervision.run.was_interrupted = True
        finally:
            with processes.uninterrupted():
                supervision.end()
    isolation.blame.settle(supervision.run, view.obstacles)
    return supervision.run


class _Supervision:
    def __init__(self, view: View, plan: Plan, watch: Watch, loader_timeout: float) -> None:
        self._view, self._watch, self._loader_timeout = view, watch, loader_timeout
        self._flags = shared_flags.open_flags(view.folder)
        self._files = EventFiles(view.folder, view.real_paths)
        self.run = Run(plan, self._files.events, self._files.stacks)
        self._child: Child | None = None
        self._output = b""
        self._pump: threading.Thread | None = None
        self.completion = Completion(plan)

    def start(self, command: Program, variables: Mapping[str, str] | None) -> None:
        self._child = self._view.launch(command, variables)
        secrets = Secrets(() if callable(command) else command)
        self._pump = threading.Thread(target=self._read_output, args=(self._child.stdout, secrets), daemon=True)
        self._pump.start()

    def _read_output(self, pipe: IO[bytes], secrets: Secrets) -> None:
        with pipe:
            for chunk in secrets.mask_stream(pipe):
                self._output = (self._output + chunk)[-_KEPT_OUTPUT:]
                if self._watch.on_output:
                    self._watch.on_output(self._view.real_paths(chunk.decode(errors="replace")))

    def _read_events(self) -> None:
        for event in self._files.read():
            self.completion.see(event)

    def wait(self) -> None:
        assert self._child
        load, run = Load(self._child.pid), self.run
        progress, advanced, cpu_since = -1, time.monotonic(), 0.0
        worked = looked = advanced
        finished_at: float | None = None
        while (code := self._child.poll()) is None:
            time.sleep(_POLL)
            now = time.monotonic()
            self._read_events()
            self._watch.on_progress(
                self._watch.heading or self.completion.activity,
                self._flags[shared_flags.BATCHES],
                self.completion.total,
            )
            if now > self._watch.deadline:
                run.was_interrupted = True
                return
            if (latest := self._flags[shared_flags.PROGRESS]) != progress:
                run.longest_gap = max(run.longest_gap, now - advanced)
                progress, advanced, worked, cpu_since = latest, now, now, 0
            if now - looked > 0.5:
                used = load.look()
                looked, worked, cpu_since = now, now if used > 0.05 else worked, cpu_since + used
                run.busy_share = load.busy_share
            if self.completion.finished:
                finished_at = finished_at or now
                if self.completion.is_over(now - finished_at, now - advanced):
                    self._outlast_other_ranks()
                    return
            if self._is_stuck(now - advanced, now - worked):
                run.stalled_for, run.ended_in_loader = now - advanced, self._in_loader
                run.spins = cpu_since > 0.25 * run.stalled_for
                self._ask_for_stacks()
                return
        run.exit_code, run.ended_in_loader = code, self._in_loader

    def _outlast_other_ranks(self) -> None:
        """If their rendezvous store ended with this run, their launchers would end the ranks that are still at work."""
        if not self.completion.has_ranks_elsewhere:
            return
        limit = min(time.monotonic() + _BUSY_TIMEOUTS * self._watch.timeout, self._watch.deadline)
        with contextlib.suppress(KeyboardInterrupt):  # This machine's audit is complete, and is still reported.
            while time.monotonic() < limit and ranks.hosts_rendezvous_in_use(self._view.processes()):
                self._watch.on_progress("waiting for the other machines", self._flags[shared_flags.BATCHES], None)
                time.sleep(_POLL_FOR_RANKS)

    @property
    def _in_loader(self) -> bool:
        return any(self._flags[shared_flags.WAITING])

    def _is_stuck(self, stalled: float, idle: float) -> bool:
        if not self.completion.may_hang:
            return False
        if self._in_loader:
            return stalled > self._loader_timeout
        return idle > self._watch.timeout or stalled > _BUSY_TIMEOUTS * self._watch.timeout

    def _ask_for_stacks(self) -> None:
        ours = {each.pid for each in self._files.events if isinstance(each, ProcessStarted)}
        processes.send([each for each in self._view.processes() if each.pid in ours], STACKS_SIGNAL)
        time.sleep(0.3)

    def end(self) -> None:
        if self._child is None:
            return
        if self._child.poll() is None:
            self._flags[shared_flags.FLUSH] = 1
            time.sleep(0.15)
        self.run.output = self._view.real_paths(self._output.decode(errors="replace"))
        self._view.end()
        if self._pump and self.run.exit_code is not None:
            self._pump.join(1)
            self.run.output = self._view.real_paths(self._output.decode(errors="replace"))
        self._files.read()
        self.run.batches = self._flags[shared_flags.BATCHES]
