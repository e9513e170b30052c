"""One `verify`, from the request to the report."""

from __future__ import annotations

import gc
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.isolation.blame import Hindered
from loadaudit.auditor.verify.isolation.views import Isolation
from loadaudit.auditor.verify.launch import Program
from loadaudit.auditor.verify.notebooks import name_cells, notebooks_among
from loadaudit.auditor.verify.plans import Plans
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.refusals import (
    check_spec,
    parse_place,
    require_loader,
    require_second_command,
    require_target,
)
from loadaudit.auditor.verify.rehearsal import restart_plan
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.scanning import run_scan
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.auditor.verify.supervisor import Watch, supervise, supervise_restart
from loadaudit.auditor.verify.verdicts import judge, recording_of, selected_checks
from loadaudit.runtime.events.run import (
    Raised,
    RankAsked,
    SourceFound,
    TargetFailed,
)
from loadaudit.runtime.plan import LEDGER, Plan

_ENTRY = "import _loadaudit_runtime.startup as startup; startup.run_named_target()"
GUESSED_RANKS = 3
"""Two hide some faults, such as a wrong stride."""
_GUESS_PATIENCE = 6
_LACKS_A_RANK = re.compile(
    r"Default process group has not been initialized"
    r"|KeyError: '(LOCAL_|GLOBAL_)?(RANK|WORLD_SIZE)'|variable RANK expected"
)


def verify(request: Request, watch: Watch, settings: SettingsFinder) -> Report:
    report = Report(command="verify", target=request.label)
    runner = Runner(request, watch, settings)
    runs = runner.run()
    report.messages += runner.isolation.messages()
    runner.judge(runs, report)
    runner.isolation.blame.require_sound(report.findings)
    if notebooks := runner.plans.base.notebooks:
        name_cells(report, notebooks)
    return report


class Runner:
    """Carries out a request's runs, and refuses where there is nothing to judge."""

    def __init__(self, request: Request, watch: Watch, settings: SettingsFinder) -> None:
        specs = [each for each in (request.target, *request.evaluation, request.step, *request.sources) if each]
        for spec in () if request.forked else specs:
            check_spec(spec)
        self._request, self._watch, self._settings = request, watch, settings
        self._program: Program = request.forked or request.command or [request.python, "-c", _ENTRY]
        self.isolation = Isolation(request.isolation, request.command, request.restart)
        base = Plan(
            request.batches,
            os.getcwd(),
            target=request.target,
            evaluation=request.evaluation,
            step=request.step,
            sources=request.sources,
            guarded=settings.for_folder(os.getcwd()).guarded_packages,
            timeout=watch.timeout,
            loader=parse_place(request.loader) if request.loader else None,
            world=1 if request.ranks else 0,
            shows_samples=request.shows_samples,
            notebooks=notebooks_among(
                [*request.command, *request.restart, *(each.rpartition(":")[0] for each in specs)]
            ),
        )
        self.plans = Plans(base, selected_checks(settings), request.replays, request.is_for_tuning)

    def run(self) -> list[Run]:
        if self._request.scans:
            return [self._scan()]
        return self._run_command() if self._request.command else self._run_factory()

    def supervise(self, plan: Plan, patience: float | None = None, variables: Mapping[str, str] | None = None) -> Run:
        return supervise(self.isolation, self._program, plan, self._watch, patience, variables)

    def announce(self, words: str) -> None:
        """What the progress display says during the next runs."""
        self._watch.heading = words

    def judge(self, runs: list[Run], report: Report) -> Recording:
        request = self._request
        recording = recording_of(runs, self._settings, request.label, request.replays)
        if not (request.is_for_tuning or request.forked):
            target = ["--", *request.command] if request.command else [request.target, "--step", request.step]
            recording.tune_command = shlex.join(["loadaudit", "tune", *target])
        gc.disable()  # Scanning the linter's syntax trees for cycles would take half of its time.
        try:
            on_deep_stack(lambda: judge(recording, report, self._settings))
        finally:
            gc.enable()
        return recording

    def _first_run(self, start: Callable[[], Run]) -> Run:
        """A factory that turns out to need a process group is given one."""
        may_lack_a_group = not self.plans.base.world and not self._request.command
        try:
            run = start()
            if not (may_lack_a_group and _needs_a_group(run)):
                return run
        except Hindered as hindered:  # A refused ping may have come before the failure.
            if not (may_lack_a_group and _needs_a_group(hindered.run)):
                raise
        self.plans.base = self.plans.base._replace(world=1)
        return start()

    def _scan(self) -> Run:
        run = self._first_run(lambda: run_scan(self.plans.scan(), self.supervise))
        (require_loader if self._request.command else require_target)(self._request, run)
        return run

    def _run_factory(self) -> list[Run]:
        """Timing comes first, in a process without probes, while the page cache is as cold as it will get."""
        request, timeout = self._request, self._watch.timeout
        timing = self._first_run(lambda: self.supervise(self.plans.factory_timing()))
        if timing.was_interrupted:
            return [timing]
        require_target(request, timing)
        for raised in (each for each in timing.of(Raised) if each.in_step):
            raise Refusal(f"the step {request.step} raised:\n{raised.error.text}")
        if timing.stalled_for and not timing.ended_in_loader:
            raise Refusal(
                f"the step {request.step} made no progress for {timing.stalled_for:.0f} s; if it is only slow, "
                "raise --timeout"
            )
        # A hang is run again for its evidence, but not waited out again.
        patience = min(timeout, max(3, 2 * timing.longest_gap)) if timing.stalled_for else None
        # Traced Python runs several times slower, and that is no hang.
        patience = patience or max(timeout, 10 * timing.longest_gap)
        checks = self.supervise(self.plans.factory_checks(), patience)
        if not checks.was_interrupted:
            require_target(request, checks)
        world = request.ranks or (GUESSED_RANKS if self.plans.base.world or checks.of(RankAsked) else 1)
        if world == 1 or not checks.ran_to_its_end or LEDGER not in checks.plan.probes:
            return [timing, checks]
        if request.ranks:
            return [timing, checks, self.supervise(self.plans.factory_ranks(world), patience)]
        # Ranks that nobody asked for are not worth a long wait.
        brief = replace(self._watch, timeout=min(timeout, max(_GUESS_PATIENCE, 3 * checks.longest_gap)))
        guess = supervise(self.isolation, self._program, self.plans.factory_ranks(world), brief)
        guess.is_guess = True
        return [timing, checks, guess]

    def _run_command(self) -> list[Run]:
        runs = self._start_command()
        generators = [each.spec for each in runs[0].of(SourceFound) if each.is_generator]
        if generators and not runs[0].batches:
            self.plans.base = self.plans.base._replace(sources=(generators[0],))
            runs = self._start_command()
        if not runs[0].was_interrupted:
            require_loader(self._request, runs[0])
        for restarted in runs[1:]:
            require_second_command(restarted)
        return runs

    def _start_command(self) -> list[Run]:
        request, plans = self._request, self.plans
        if not request.restart:
            # A program whose epoch is cut saves it as if it were whole, which must not reach a real checkpoint.
            return [self.supervise(plans.command(request.isolation.enabled and not request.is_for_tuning))]
        commands = self._program, request.forked_restart or request.restart
        next_plan = partial(restart_plan, plan=plans.after_restart())
        return supervise_restart(self.isolation, commands, plans.until_checkpoint(), next_plan, self._watch)


def _needs_a_group(run: Run) -> bool:
    errors = [*(each.text for each in run.of(TargetFailed)), *(each.error.text for each in run.of(Raised))]
    return any(map(_LACKS_A_RANK.search, errors))
