"""Start the child of a run: a command, or a fork of this process."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import IO, Protocol

from loadaudit import runtime
from loadaudit.auditor.errors import Refusal
from loadaudit.runtime.plan import RUN_VARIABLE

Program = Sequence[str] | Callable[[], object]


class Child(Protocol):
    pid: int
    stdout: IO[bytes] | None

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


def launch(program: Program, folder: str) -> Child:
    """In a session of its own, which keeps Ctrl-C from the script, whose handler might save a checkpoint."""
    boot = os.path.join(os.path.dirname(os.path.realpath(runtime.__file__)), "boot")
    path = os.pathsep.join(filter(None, (boot, os.environ.get("PYTHONPATH"))))
    variables = {RUN_VARIABLE: folder, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "WANDB_MODE": "disabled"}
    if callable(program):
        return _Fork(program, variables)
    try:
        return subprocess.Popen(
            program,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise Refusal(f"cannot run {program[0]}: {error.strerror}") from error


class _Fork:
    def __init__(self, main: Callable[[], object], variables: dict[str, str]) -> None:
        ours, theirs = os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setsid()
                os.environ.update(variables)
                for source, standard in ((os.open(os.devnull, os.O_RDONLY), 0), (theirs, 1), (theirs, 2)):
                    os.dup2(source, standard)
                main()
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
            finally:
                os._exit(1)
        os.close(theirs)
        self.stdout: IO[bytes] | None = os.fdopen(ours, "rb")
        self._code: int | None = None

    def poll(self, options: int = os.WNOHANG) -> int | None:
        if self._code is None:
            pid, status = os.waitpid(self.pid, options)
            self._code = os.waitstatus_to_exitcode(status) if pid else None
        return self._code

    def wait(self) -> int:
        return self.poll(0) or 0
