"""Carry out one plan in a child process, within its bounds, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.completion import Completion
from loadaudit.auditor.verify.event_files import EventFiles
from loadaudit.auditor.verify.isolation import ranks
from loadaudit.auditor.verify.isolation.keeper import Child
from loadaudit.auditor.verify.isolation.views import Isolation, View
from loadaudit.auditor.verify.launch import Program
from loadaudit.auditor.verify.load import Load
from loadaudit.auditor.verify.progress import activity_words
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.run_output import RunOutput
from loadaudit.auditor.verify.turns import Turns
from loadaudit.runtime import shared_flags
from loadaudit.runtime.events.log import STACKS_SIGNAL
from loadaudit.runtime.events.run import ProcessStarted
from loadaudit.runtime.plan import Plan

_POLL = 0.03
_POLL_FOR_RANKS = 0.25
_OUTPUT_PATIENCE = 1.0
_TURNS = ("run 1 of 2, up to a checkpoint", "run 2 of 2, resumed")
# Outside the loader, a process that is visibly at work, say building a model, gets this many timeouts.
_BUSY_TIMEOUTS = 10


@dataclass
class Watch:
    """How the caller follows a run."""

    timeout: float
    on_progress: Callable[[str, int, int | None], None] = lambda activity, count, total: None
    on_output: Callable[[str], None] | None = None
    heading: str = ""
    prefix: str = ""
    """Says which of several runs is under way."""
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
    with _view_for(isolation) as (view, runs):
        supervision = _Supervision(view, plan, watch, loader_timeout)
        runs.append(supervision.run)
        child = view.launch(command, variables)
        supervision.follow(child.pid, child.poll, _output_of(view, child, [command], watch), view.end)
    return runs[0]


def supervise_restart(
    isolation: Isolation,
    commands: tuple[Program, Program],
    plan: Plan,
    next_plan: Callable[[Run], Plan | None],
    watch: Watch,
) -> list[Run]:
    """Kills the first command as a preemption would. The second starts on its files, if `next_plan` has one for it."""
    with _view_for(isolation) as (view, runs):
        child, turns = view.launch_in_turns(commands)
        output, own_plan = _output_of(view, child, commands, watch), plan
        for number, heading in enumerate(_TURNS):
            supervision = _Supervision(view, own_plan, replace(watch, prefix=heading))
            runs.append(supervision.run)
            turns.begin(number)
            supervision.follow(child.pid, partial(_exit_code, child, turns, number), output, view.end_turn)
            if number or child.poll() is not None or not (following := next_plan(supervision.run)):
                break
            own_plan = following
            output.forget()
    return runs


def _exit_code(child: Child, turns: Turns, number: int) -> int | None:
    code = turns.exit_code(number)
    return child.poll() if code is None else code


@contextlib.contextmanager
def _view_for(isolation: Isolation) -> Iterator[tuple[View, list[Run]]]:
    """The runs that are added to the list are then held against what isolation has kept from them."""
    runs: list[Run] = []
    try:
        with isolation.view() as view:
            yield view, runs
    except Refusal as refusal:
        # Only our cut has brought the program to what it does at the end of an epoch.
        if not (runs and runs[-1].was_cut):
            raise
        runs[-1].refusal = str(refusal)
    starts = [min((event.time for event in run.events), default=math.inf) for run in runs[1:]]
    for run, start, end in zip(runs, [-math.inf, *starts], [*starts, math.inf], strict=True):
        isolation.blame.settle(run, [each for each in view.obstacles if each.last >= start and each.first < end])


def _output_of(view: View, child: Child, commands: Sequence[Program], watch: Watch) -> RunOutput:
    words = [word for command in commands if not callable(command) for word in command]
    return RunOutput(child.stdout, words, view.real_paths, watch.on_output)


class _Supervision:
    def __init__(self, view: View, plan: Plan, watch: Watch, loader_timeout: float | None = None) -> None:
        self._view, self._watch, self._loader_timeout = view, watch, loader_timeout or watch.timeout
        plan._replace(root=view.cwd).save(view.folder)
        shared_flags.create_flags(view.folder)
        self._flags = shared_flags.open_flags(view.folder)
        self._files = EventFiles(view.folder, view.real_paths)
        self._files.clear_folder()
        self.run = Run(plan, self._files.events, self._files.stacks)
        self.completion = Completion(plan)

    def follow(self, pid: int, poll: Callable[[], int | None], output: RunOutput, end: Callable[[], None]) -> None:
        """`poll` gives the exit code of the run's first process, and `end` kills all of them."""
        try:
            self._wait(pid, poll)
        except KeyboardInterrupt:
            if not self.completion.keeps_partial_result:
                raise
            self.run.was_interrupted = True
        finally:
            with processes.uninterrupted():
                self._end(poll() is None, output, end)

    def _read_events(self) -> None:
        for event in self._files.read():
            self.completion.see(event)

    def _wait(self, pid: int, poll: Callable[[], int | None]) -> None:
        load, run = Load(pid), self.run
        progress, advanced, cpu_since = -1, time.monotonic(), 0.0
        worked = looked = advanced
        finished_at: float | None = None
        while (code := poll()) is None:
            time.sleep(_POLL)
            now = time.monotonic()
            self._read_events()
            self._watch.on_progress(
                self._watch.heading or activity_words(self.completion.activity, self._watch.prefix),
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
        if self.completion.is_past_cut:
            return stalled > self._watch.timeout
        return idle > self._watch.timeout or stalled > _BUSY_TIMEOUTS * self._watch.timeout

    def _ask_for_stacks(self) -> None:
        ours = {each.pid for each in self._files.events if isinstance(each, ProcessStarted)}
        processes.send([each for each in self._view.processes() if each.pid in ours], STACKS_SIGNAL)
        time.sleep(0.3)

    def _end(self, is_running: bool, output: RunOutput, end: Callable[[], None]) -> None:
        if is_running:
            self._flags[shared_flags.FLUSH] = 1
            time.sleep(0.15)
        self.run.output = output.last()
        end()
        if self.run.exit_code is not None:
            self.run.output = output.last(_OUTPUT_PATIENCE)
        self._files.read()
        self.run.batches = self._flags[shared_flags.BATCHES]
