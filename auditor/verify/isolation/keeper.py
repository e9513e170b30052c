"""The process between loadaudit and the run. It sets the view up, and ends the run even if loadaudit is killed."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NoReturn

import psutil

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement
from loadaudit.auditor.verify.launch import Program, become

_TICK = 0.02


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


class Child:
    """The run's first process, as loadaudit sees it."""

    def __init__(self, confinement: Confinement, program: Program, variables: Mapping[str, str]) -> None:
        self._keeper_line, theirs = Pipe()
        ours, output = os.pipe()
        loadaudit = os.getpid()
        self._keeper = fork(lambda: _Keeper(confinement, theirs, loadaudit).run(program, variables, output))
        theirs.close()
        os.close(output)
        self.stdout: IO[bytes] = os.fdopen(ours, "rb")
        self._told: dict[str, Any] = {}

    def wait_for_start(self) -> None:
        self.pid: int = self._ask("pid")
        if "failure" in self._told:
            raise Refusal(self._told["failure"])

    def poll(self) -> int | None:
        while "exit" not in self._told and self._keeper_line.poll():
            self._listen()
        return self._told.get("exit")

    def descendants(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._keeper).children(recursive=True)
        return []

    def end(self) -> list[Change]:
        """Ends every process of the run. Returns what they changed."""
        with contextlib.suppress(OSError):
            self._keeper_line.send("end")
        changes: list[Change] = self._ask("changes")
        os.waitpid(self._keeper, 0)
        self._keeper_line.close()
        return changes

    def _ask(self, key: str) -> Any:
        while key not in self._told:
            self._listen()
        return self._told[key]

    def _listen(self) -> None:
        try:
            self._told |= self._keeper_line.recv()
        except (EOFError, OSError):
            lost = {"pid": 0, "exit": -signal.SIGKILL, "changes": [], "failure": "the run's keeper process was killed"}
            self._told = lost | self._told


class _Keeper:
    def __init__(self, confinement: Confinement, line: Connection, loadaudit: int) -> None:
        self._confinement, self._line, self._loadaudit = confinement, line, loadaudit
        self._child = 0

    def run(self, program: Program, variables: Mapping[str, str], output: int) -> NoReturn:
        os.setsid()
        gc.freeze()
        try:
            self._start(program, variables, output)
        except (OSError, Refusal) as error:
            self._tell(pid=0, failure=str(error))
        os.close(output)
        while os.getppid() == self._loadaudit and not self._line.poll(_TICK):
            self._reap()
        processes.end_all(self._confinement.run_folder)
        self._reap()
        self._tell(changes=list(self._confinement.changes()))
        if os.getppid() != self._loadaudit:
            self._confinement.remove()
        os._exit(0)

    def _start(self, program: Program, variables: Mapping[str, str], output: int) -> None:
        self._confinement.prepare()
        if sys.platform == "linux":
            linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        failures, failure = Pipe(duplex=False)

        def main() -> None:
            try:
                self._confinement.enter()
                become(program, variables, output, failure.close)
            except (OSError, Refusal) as error:
                failure.send(str(error))

        self._child = fork(main)
        failure.close()
        with contextlib.suppress(EOFError):
            raise Refusal(failures.recv())
        self._tell(pid=self._child)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._tell(exit=os.waitstatus_to_exitcode(ended[1]))

    def _tell(self, **news: object) -> None:
        with contextlib.suppress(OSError):
            self._line.send(news)
