"""Turn a fresh process into the child of a run: a command, or a function."""

from __future__ import annotations

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence

from loadaudit import runtime
from loadaudit.auditor.errors import Refusal
from loadaudit.runtime.isolation.trackers import TRACKERS_OFF, USERS_WANDB_MODE
from loadaudit.runtime.plan import RUN_VARIABLE

Program = Sequence[str] | Callable[[], object]


def run_variables(folder: str) -> dict[str, str]:
    boot = os.path.join(os.path.dirname(os.path.realpath(runtime.__file__)), "boot")
    path = os.pathsep.join(filter(None, (boot, os.environ.get("PYTHONPATH"))))
    trackers = {USERS_WANDB_MODE: os.environ.get("WANDB_MODE", ""), **TRACKERS_OFF}
    return {RUN_VARIABLE: folder, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", **trackers}


def fork(main: Callable[[], object]) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        try:
            main()
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(1)
    return pid


def become(program: Program, variables: Mapping[str, str], output: int, on_start: Callable[[], None]) -> None:
    """In a session of its own, which keeps Ctrl-C from the script, whose handler might save a checkpoint."""
    os.setsid()
    os.environ.update(variables)
    for source, standard in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, standard)
    if callable(program):
        on_start()
        program()
        return
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(program[0], list(program))
    except OSError as error:
        raise Refusal(f"cannot run {program[0]}: {error.strerror}") from error
