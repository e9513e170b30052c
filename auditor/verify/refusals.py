"""Refuse a request that names nothing, or a run that has left nothing to judge."""

from __future__ import annotations

import os

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify.places import place_name
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.turns import CANNOT_START
from loadaudit.runtime.events.run import (
    EpochEnded,
    Finished,
    LoaderMade,
    LoaderStarted,
    OwnFault,
    ProcessStarted,
    Raised,
    TargetFailed,
)
from loadaudit.runtime.events.scan import ScanStarted

_BAD_USAGE = 2
_MOVE_INTO_A_FUNCTION = (
    "If a function makes its batches, name it with --source module:function. If the loop makes them itself, move that "
    "into a function"
)


def parse_place(place: str) -> tuple[str, int]:
    path, _, line = place.rpartition(":")
    if not line.isdecimal() or not os.path.isfile(path):
        raise Refusal(f"--loader takes FILE:LINE, the line that makes the loader; `{place}` is no such place")
    return os.path.realpath(path), int(line)


def check_spec(spec: str) -> None:
    location, _, name = spec.rpartition(":")
    if not location or not all(part.isidentifier() for part in name.replace(".<locals>", "").split(".")):
        raise Refusal(
            f"`{spec}` is not FILE.py:NAME or package.module:NAME; for a script, "
            "use `loadaudit verify -- python SCRIPT`"
        )
    if (location.endswith((".py", ".ipynb")) or os.sep in location) and not os.path.isfile(location):
        raise Refusal(f"no such file: {location}")


def _with_output(message: str, run: Run) -> Refusal:
    return Refusal(message + (f"\nIts last output:\n{run.output.strip()[-3000:]}" if run.output.strip() else ""))


def _refuse_for_own_fault(run: Run) -> None:
    """One that has kept us from seeing any loader."""
    for fault in run.of(OwnFault):
        raise Refusal(f"loadaudit itself failed ({fault.part}), and your code is not to blame:\n{fault.error.text}")


def require_target(request: Request, run: Run) -> None:
    for event in run.of(TargetFailed):
        raise Refusal(f"cannot load {event.spec}: {event.text}")
    if not run.of(ProcessStarted):
        raise _with_output(
            f"{request.python} did not start the probes; it must be Python 3.10 or later, run without -I, -E or -S",
            run,
        )
    if not run.consumers:
        _refuse_for_own_fault(run)
        stalled = f"it made no progress for {run.stalled_for:.0f} s; if it is only slow, raise --timeout"
        cause = stalled if run.stalled_for else f"the process ended with status {run.exit_code}"
        raise _with_output(f"cannot load {request.target}: {cause}", run)


def require_second_command(run: Run) -> None:
    """A command that is mistyped is no fault of the resume."""
    is_misused = run.exit_code == _BAD_USAGE and ("usage:" in run.output.lower() or "can't open file" in run.output)
    if not run.consumers and (run.exit_code == CANNOT_START or is_misused):
        raise _with_output("the command that should resume could not be started", run)


def require_loader(request: Request, run: Run) -> None:
    started = run.of(LoaderStarted)
    has_run = run.batches or run.ended_in_loader or run.has(Raised, EpochEnded, ScanStarted)
    if has_run and any(each.is_wanted for each in started):
        return
    _refuse_for_own_fault(run)
    made = ", ".join(
        dict.fromkeys(map(place_name, [each.made for each in started] + [each.made for each in run.of(LoaderMade)]))
    )
    if request.loader and made:
        raise _with_output(f"no loader that {request.loader} makes has run; loaders were made at {made}", run)
    if run.exit_code:
        raise _with_output(f"the command failed with status {run.exit_code} before any loader was seen", run)
    if run.stalled_for:
        hint = f"in {run.stalled_for:.0f} s without progress. If it starts slowly, raise --timeout"
    elif any(each.why == "no-loader" for each in run.of(Finished)):
        hint = f"to feed the model, though it trains. {_MOVE_INTO_A_FUNCTION}"
    elif not run.of(ProcessStarted):
        hint = "because the command started no Python 3.10 or later that reads PYTHONPATH (-I, -E and -S do not)"
    elif made:
        hint = f"to run before the command ended; one was made at {made}"
    else:
        hint = f"before the command ended. {_MOVE_INTO_A_FUNCTION}"
    raise _with_output(f"no loader was seen {hint}", run)
