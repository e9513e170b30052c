"""One `verify`, from the request to the report."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.isolation.views import Isolation, IsolationOptions
from loadaudit.auditor.verify.launch import Program
from loadaudit.auditor.verify.recording import Stage
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.auditor.verify.supervisor import Watch, supervise
from loadaudit.auditor.verify.verdicts import judge
from loadaudit.runtime.plan import Plan

_ENTRY = "import _loadaudit_runtime.startup as startup; startup.run_named_target()"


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


def verify(request: Request, watch: Watch, settings: SettingsFinder) -> Report:
    for spec in () if request.forked else filter(None, (request.target, request.step, *request.sources)):
        _check_spec(spec)
    report = Report(command="verify", target=request.target or shlex.join(request.command))
    root = os.getcwd()
    guarded_packages = settings.for_folder(root).guarded_packages
    isolation = Isolation(request.isolation, request.command)
    plan = Plan(
        "command",
        request.batches,
        root,
        request.target,
        request.step,
        request.sources,
        request.replay,
        guarded_packages,
    )
    if request.command:
        stages = [_run_command(isolation, request, plan, watch)]
    else:
        stages = _run_factory(isolation, request, plan, watch)
    report.messages += isolation.messages()
    on_deep_stack(lambda: judge(stages, report, settings, timed=bool(request.step or request.replay)))
    return report


def _check_spec(spec: str) -> None:
    location, _, name = spec.rpartition(":")
    if not location or not all(part.isidentifier() for part in name.split(".")):
        raise Refusal(
            f"`{spec}` is not FILE.py:NAME or package.module:NAME; for a script, "
            "use `loadaudit verify -- python SCRIPT`"
        )
    if (location.endswith(".py") or os.sep in location) and not os.path.isfile(location):
        raise Refusal(f"no such file: {location}")


def _with_output(message: str, stage: Stage) -> Refusal:
    return Refusal(message + (f"\nIts last output:\n{stage.output.strip()[-3000:]}" if stage.output.strip() else ""))


def _run_factory(isolation: Isolation, request: Request, plan: Plan, watch: Watch) -> list[Stage]:
    """Timing comes first, in a process without probes, while the page cache is as cold as it will get."""
    command: Program = request.forked or [request.python, "-c", _ENTRY]
    timing = supervise(isolation, command, plan._replace(stage="timing"), watch)
    _require_loader(request, timing)
    if any(each["in_step"] for each in timing.of("raised")):
        raise Refusal(f"the step {request.step} raised:\n{timing.of('raised')[0]['text']}")
    if timing.stalled_for and not timing.ended_in_loader:
        raise Refusal(
            f"the step {request.step} made no progress for {timing.stalled_for:.0f} s; if it is only slow, "
            "raise --timeout"
        )
    # A hang is run again for its evidence, but not waited out again.
    patience = min(watch.timeout, max(3, 2 * timing.longest_gap)) if timing.stalled_for else None
    # Traced Python runs several times slower, and that is no hang.
    patience = patience or max(watch.timeout, 10 * timing.longest_gap)
    checks = supervise(isolation, command, plan._replace(stage="checks"), watch, patience)
    _require_loader(request, checks)
    return [timing, checks]


def _require_loader(request: Request, stage: Stage) -> None:
    for event in stage.of("unloadable"):
        raise Refusal(f"cannot load {event['spec']}: {event['text']}")
    if not stage.of("process"):
        raise _with_output(
            f"{request.python} did not start the probes; it must be Python 3.10 or later, run without -I, -E or -S",
            stage,
        )
    if not stage.of("loader"):
        stalled = f"it made no progress for {stage.stalled_for:.0f} s; if it is only slow, raise --timeout"
        cause = stalled if stage.stalled_for else f"the process ended with status {stage.exit_code}"
        raise _with_output(f"cannot load {request.target}: {cause}", stage)


def _run_command(isolation: Isolation, request: Request, plan: Plan, watch: Watch) -> Stage:
    stage = supervise(isolation, request.command, plan, watch)
    if stage.of("loader") and (stage.batches or stage.ended_in_loader or stage.of("raised") or stage.of("epoch")):
        return stage
    if stage.exit_code:
        raise _with_output(f"the command failed with status {stage.exit_code} before any loader was seen", stage)
    if stage.stalled_for:
        hint = (
            f"in {stage.stalled_for:.0f} s without progress. If it starts slowly, raise --timeout; "
            "if it has no DataLoader, name its batch function with --source module:function"
        )
    elif not stage.of("process"):
        hint = "because the command started no Python 3.10 or later that reads PYTHONPATH (-I, -E and -S do not)"
    else:
        hint = (
            "before the command ended. For anything but a DataLoader or a torchdata Loader, "
            "name the function that returns a batch with --source module:function"
        )
    raise _with_output(f"no loader was seen {hint}", stage)
