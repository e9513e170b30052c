"""One `verify`, from the request to the report."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.isolation.views import Isolation, IsolationOptions
from loadaudit.auditor.verify.launch import Program
from loadaudit.auditor.verify.loaders import place_name
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.auditor.verify.supervisor import Watch, supervise
from loadaudit.auditor.verify.verdicts import judge, recording_of
from loadaudit.runtime.events.run import (
    EpochEnded,
    LoaderMade,
    LoaderStarted,
    ProcessStarted,
    Raised,
    RankAsked,
    TargetFailed,
)
from loadaudit.runtime.events.scan import ScanStarted
from loadaudit.runtime.plan import Plan

_ENTRY = "import _loadaudit_runtime.startup as startup; startup.run_named_target()"
GUESSED_RANKS = 3
"""Two hide some faults, such as a wrong stride."""
_GUESS_PATIENCE = 6
_LACKS_A_RANK = re.compile(
    r"Default process group has not been initialized"
    r"|KeyError: '(LOCAL_|GLOBAL_)?(RANK|WORLD_SIZE)'|variable RANK expected"
)


@dataclass(frozen=True)
class Request:
    """Either a `target`, with an optional `step`, or a `command`."""

    batches: int
    target: str = ""
    step: str = ""
    command: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    replay: bool = False
    python: str = sys.executable
    forked: Callable[[], object] | None = None
    """Runs in a fork of this process, in place of importing `target` and `step`, which are then only labels."""
    isolation: IsolationOptions = field(default_factory=IsolationOptions)
    loader: str = ""
    ranks: int = 0
    scans: bool = False

    @property
    def label(self) -> str:
        return self.target or shlex.join(self.command)


def verify(request: Request, watch: Watch, settings: SettingsFinder) -> Report:
    report = Report(command="verify", target=request.label)
    runner = Runner(request, watch, settings)
    stages = runner.run()
    report.messages += runner.isolation.messages()
    runner.judge(stages, report)
    runner.isolation.blame.require_sound(report.findings)
    return report


class Runner:
    """Runs a request's stages, and refuses where there is nothing to judge."""

    def __init__(self, request: Request, watch: Watch, settings: SettingsFinder) -> None:
        for spec in () if request.forked else filter(None, (request.target, request.step, *request.sources)):
            _check_spec(spec)
        self._request, self._watch, self._settings = request, watch, settings
        self._program: Program = request.forked or request.command or [request.python, "-c", _ENTRY]
        self.isolation = Isolation(request.isolation, request.command)
        self.plan = Plan(
            "command",
            request.batches,
            os.getcwd(),
            request.target,
            request.step,
            request.sources,
            request.replay,
            settings.for_folder(os.getcwd()).guarded_packages,
            watch.timeout,
            _parse_place(request.loader) if request.loader else None,
            world=1 if request.ranks else 0,
            scans=request.scans,
        )

    def run(self) -> list[Run]:
        return [self._run_command()] if self._request.command else self._run_factory()

    def supervise(
        self, patience: float | None = None, variables: Mapping[str, str] | None = None, **changes: Any
    ) -> Run:
        return supervise(self.isolation, self._program, self.plan._replace(**changes), self._watch, patience, variables)

    def announce(self, words: str) -> None:
        """What the progress display says during the next runs."""
        self._watch.heading = words

    def judge(self, stages: list[Run], report: Report) -> Recording:
        request = self._request
        run = recording_of(stages, self._settings, request.label, replays=bool(request.step or request.replay))
        target = ["--", *request.command] if request.command else [request.target, "--step", request.step]
        run.tune_command = "" if request.forked else shlex.join(["loadaudit", "tune", *target])
        on_deep_stack(lambda: judge(run, report, self._settings))
        return run

    def _run_factory(self) -> list[Run]:
        """Timing comes first, in a process without probes, while the page cache is as cold as it will get."""
        request, timeout = self._request, self._watch.timeout
        first = "scan" if request.scans else "timing"
        timing = self.supervise(stage=first)
        if not self.plan.world and _needs_a_group(timing):
            self.plan = self.plan._replace(world=1)
            timing = self.supervise(stage=first)
        if timing.was_interrupted and not request.scans:
            return [timing]
        require_target(request, timing)
        if request.scans:
            return [timing]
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
        checks = self.supervise(patience, stage="checks")
        if not checks.was_interrupted:
            require_target(request, checks)
        world = request.ranks or (GUESSED_RANKS if self.plan.world or checks.of(RankAsked) else 1)
        if world == 1 or not checks.ran_to_its_end:
            return [timing, checks]
        if request.ranks:
            return [timing, checks, self.supervise(patience, stage="ranks", world=world, step="")]
        # Ranks that nobody asked for are not worth a long wait.
        brief = replace(self._watch, timeout=min(timeout, max(_GUESS_PATIENCE, 3 * checks.longest_gap)))
        guess = supervise(self.isolation, self._program, self.plan._replace(stage="ranks", world=world, step=""), brief)
        guess.is_guess = True
        return [timing, checks, guess]

    def _run_command(self) -> Run:
        request, stage = self._request, self.supervise()
        if request.scans or not stage.was_interrupted:
            require_loader(request, stage)
        return stage


def _parse_place(place: str) -> tuple[str, int]:
    path, _, line = place.rpartition(":")
    if not line.isdecimal() or not os.path.isfile(path):
        raise Refusal(f"--loader takes FILE:LINE, the line that makes the loader; `{place}` is no such place")
    return os.path.realpath(path), int(line)


def _needs_a_group(stage: Run) -> bool:
    errors = [*(each.text for each in stage.of(TargetFailed)), *(each.error.text for each in stage.of(Raised))]
    return any(map(_LACKS_A_RANK.search, errors))


def _check_spec(spec: str) -> None:
    location, _, name = spec.rpartition(":")
    if not location or not all(part.isidentifier() for part in name.split(".")):
        raise Refusal(
            f"`{spec}` is not FILE.py:NAME or package.module:NAME; for a script, "
            "use `loadaudit verify -- python SCRIPT`"
        )
    if (location.endswith(".py") or os.sep in location) and not os.path.isfile(location):
        raise Refusal(f"no such file: {location}")


def _with_output(message: str, stage: Run) -> Refusal:
    return Refusal(message + (f"\nIts last output:\n{stage.output.strip()[-3000:]}" if stage.output.strip() else ""))


def require_target(request: Request, stage: Run) -> None:
    for event in stage.of(TargetFailed):
        raise Refusal(f"cannot load {event.spec}: {event.text}")
    if not stage.of(ProcessStarted):
        raise _with_output(
            f"{request.python} did not start the probes; it must be Python 3.10 or later, run without -I, -E or -S",
            stage,
        )
    if not stage.consumers:
        stalled = f"it made no progress for {stage.stalled_for:.0f} s; if it is only slow, raise --timeout"
        cause = stalled if stage.stalled_for else f"the process ended with status {stage.exit_code}"
        raise _with_output(f"cannot load {request.target}: {cause}", stage)


def require_loader(request: Request, stage: Run) -> None:
    started = stage.of(LoaderStarted)
    has_run = stage.batches or stage.ended_in_loader or stage.has(Raised, EpochEnded, ScanStarted)
    if has_run and any(each.is_wanted for each in started):
        return
    made = ", ".join(
        dict.fromkeys(map(place_name, [each.made for each in started] + [each.made for each in stage.of(LoaderMade)]))
    )
    if request.loader and made:
        raise _with_output(f"no loader that {request.loader} makes has run; loaders were made at {made}", stage)
    if stage.exit_code:
        raise _with_output(f"the command failed with status {stage.exit_code} before any loader was seen", stage)
    if stage.stalled_for:
        hint = (
            f"in {stage.stalled_for:.0f} s without progress. If it starts slowly, raise --timeout; "
            "if it has no DataLoader, name its batch function with --source module:function"
        )
    elif not stage.of(ProcessStarted):
        hint = "because the command started no Python 3.10 or later that reads PYTHONPATH (-I, -E and -S do not)"
    elif made:
        hint = f"to run before the command ended; one was made at {made}"
    else:
        hint = (
            "before the command ended. For anything but a DataLoader or a torchdata Loader, "
            "name the function that returns a batch with --source module:function"
        )
    raise _with_output(f"no loader was seen {hint}", stage)
