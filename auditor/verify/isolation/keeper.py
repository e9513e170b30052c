"""The process between loadaudit and the run. It sets the view up, and ends the run even if loadaudit is killed."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NamedTuple, NoReturn

import psutil

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import hung_mounts, inherited, linux, listener, tracer
from loadaudit.auditor.verify.isolation.broker import Broker
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement
from loadaudit.auditor.verify.isolation.members import Members
from loadaudit.auditor.verify.isolation.obstacles import Obstacle
from loadaudit.auditor.verify.launch import Program, become, fork
from loadaudit.runtime.isolation.state import first_refusal

_TICK = 0.02


class CannotConfine(Refusal):
    """This way of isolating does not work here."""


class Ending(NamedTuple):
    changes: list[Change]
    refusal: str | None
    """How isolation got in the run's way."""
    is_cut_short: bool = False
    """The keeper failed, so processes of the run may live on."""
    obstacles: Sequence[Obstacle] = ()


class Child:
    """The run's first process, as loadaudit sees it."""

    def __init__(self, confinement: Confinement, program: Program, variables: Mapping[str, str]) -> None:
        self._line, theirs = Pipe()
        if confinement.isolates and sys.platform == "linux":
            listener.obstacle()  # Found out once, for every keeper.
        ours, output = os.pipe()
        loadaudit = os.getpid()

        def keep() -> None:
            self._line.close()
            os.close(ours)
            _Keeper(confinement, theirs, loadaudit).run(program, variables, output)

        self._keeper = fork(keep)
        theirs.close()
        os.close(output)
        self.stdout: IO[bytes] = os.fdopen(ours, "rb")
        self._told: dict[str, Any] = {}
        self._is_abandoned = False

    def wait_for_start(self, patience: float) -> None:
        if not self._line.poll(patience):
            self._give_up(f"the run's view was not ready after {patience:.0f} s{_which_mounts_hang()}")
        self.pid: int = self._ask("pid")
        if "failure" in self._told:
            self.stdout.close()
            raise self._told["failure"]

    def _give_up(self, why: str) -> None:
        """A keeper that waits for a file system may not even die, so it is not waited for."""
        processes.send(self.descendants(), signal.SIGKILL)
        os.kill(self._keeper, signal.SIGKILL)
        self._is_abandoned = True
        self._told = {"pid": 0, "exit": -signal.SIGKILL, "ending": Ending([], why, True), "failure": Refusal(why)}

    def poll(self) -> int | None:
        while "exit" not in self._told and self._line.poll():
            self._listen()
        return self._told.get("exit")

    def descendants(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._keeper).children(recursive=True)
        return []

    def end(self) -> Ending:
        """Ends every process of the run."""
        with contextlib.suppress(OSError):
            self._line.send("end")
        ending: Ending = self._ask("ending")
        os.waitpid(self._keeper, os.WNOHANG if self._is_abandoned else 0)
        self._line.close()
        return ending

    def _ask(self, key: str) -> Any:
        while key not in self._told:
            self._listen()
        return self._told[key]

    def _listen(self) -> None:
        try:
            self._told |= self._line.recv()
        except (EOFError, OSError):
            lost = "the process that keeps the run's view was killed"
            self._told = {
                "pid": 0,
                "exit": -signal.SIGKILL,
                "ending": Ending([], lost, True),
                "failure": Refusal(lost),
            } | self._told


class _Keeper:
    def __init__(self, confinement: Confinement, line: Connection, loadaudit: int) -> None:
        self._confinement, self._line, self._loadaudit = confinement, line, loadaudit
        self._child = 0
        self._broker: Broker | None = None
        self._tracer: tracer.Tracer | None = None
        self._has_told_exit = False

    def run(self, program: Program, variables: Mapping[str, str], output: int) -> NoReturn:
        os.setsid()
        gc.freeze()
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in processes.INTERRUPTIONS}
        ending = Ending([], "isolation failed, which is a bug in loadaudit", is_cut_short=True)
        try:
            try:
                self._start(program, variables, output, handlers)
            except (OSError, Refusal) as error:
                self._tell(pid=0, failure=_as_refusal(error))
                ending = Ending([], None)
            else:
                ending = self._see_through()
        finally:
            if not self._tell(ending=ending) or os.getppid() != self._loadaudit:
                self._confinement.remove()
        os._exit(0)

    def _start(self, program: Program, variables: Mapping[str, str], output: int, handlers: dict[Any, Any]) -> None:
        confinement, will_execute = self._confinement, not callable(program)
        # A test may have set one. It would make our sockets non-blocking, and those that we share with the test.
        default_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(None)
        confinement.prepare()
        self._members = Members(confinement.run_folder)
        dead_ends: dict[int, socket.socket] = {}
        if confinement.isolates:
            self._broker = Broker(confinement, self._members)
            dead_ends = inherited.dead_ends_for_connections(self._broker.servers, will_execute)
            confinement.gate.open()
        failures, failure = Pipe(duplex=False)
        ours, theirs = socket.socketpair()

        def main() -> None:
            self._line.close()
            ours.close()
            for number, handler in handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            try:
                inherited.cut_connections(dead_ends)
                self._enter(theirs, will_execute)
                socket.setdefaulttimeout(default_timeout)
                become(program, variables, output, failure.close)
            except (OSError, Refusal) as error:
                failure.send(_as_refusal(error))

        self._child = fork(main)
        failure.close()
        for each in (theirs, *dead_ends.values()):
            each.close()
        os.close(output)
        with ours:
            self._serve(ours)
        with contextlib.suppress(EOFError):
            failed = failures.recv()
            raise Refusal(refusal) if (refusal := self._refusal()) else failed
        self._tell(pid=self._child)

    def _serve(self, first_process: socket.socket) -> None:
        if not self._broker:
            return
        self._confinement.gate.serve(self._broker.answer)
        if not self._confinement.watched:
            return
        if listener.obstacle():
            self._tracer = tracer.Tracer(first_process, self._child, self._broker)
        else:
            listener.Listener(first_process, self._broker)

    def _enter(self, keeper: socket.socket, will_execute: bool) -> None:
        """In the run's first process."""
        confinement = self._confinement
        if self._broker:
            confinement.gate.close()
            self._broker.servers.dead_ends.close()
        with keeper:
            confinement.enter()
            if confinement.watched:
                if why := listener.obstacle():
                    tracer.enter(confinement.watched, keeper, why)
                else:
                    listener.enter(confinement.watched, keeper)
                _prove_broker(confinement)
        if sys.platform == "linux":
            linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        if confinement.isolates and not confinement.is_trial:
            inherited.reopen(confinement, will_execute)

    def _see_through(self) -> Ending:
        confinement, refusal = self._confinement, None
        while not refusal and os.getppid() == self._loadaudit and not self._line.poll(_TICK):
            self._reap()
            if self._broker:
                self._broker.servers.dead_ends.look()
            refusal = self._refusal()
        held_up = (self._broker and self._broker.held_up()) or confinement.held_up()
        if self._reap() or not self._members.adopts_orphans:
            processes.end_all(confinement.run_folder, psutil.Process().children)
        self._reap()
        refusal = refusal or self._refusal() or (confinement.isolates and confinement.scratch.fullness()) or None
        if held_up and not refusal:
            refusal = (
                f"the run was ended while it waited for a private copy of {held_up}. Raise --timeout, have it write "
                "elsewhere, or allow real writes with --writable"
            )
        confinement.release()
        return Ending(list(confinement.changes()), refusal, obstacles=self._obstacles())

    def _obstacles(self) -> list[Obstacle]:
        if not self._broker:
            return []
        self._broker.servers.dead_ends.look()
        return self._broker.obstacles.all()

    def _refusal(self) -> str | None:
        if not self._confinement.isolates:
            return None
        reported = (self._broker and self._broker.refusal) or first_refusal(self._confinement.run_folder)
        return reported or self._confinement.scratch.excess()

    def _reap(self) -> bool:
        """Returns whether a child is still alive."""
        if self._tracer:
            if self._tracer.exit_code is not None and not self._has_told_exit:
                self._has_told_exit = self._tell(exit=self._tracer.exit_code)
            return self._tracer.has_processes
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._tell(exit=os.waitstatus_to_exitcode(ended[1]))
            return True
        return False

    def _tell(self, **news: object) -> bool:
        """Returns whether anyone was listening."""
        with contextlib.suppress(OSError):
            self._line.send(news)
            return True
        return False


def _which_mounts_hang() -> str:
    if hung := hung_mounts.find():
        return f", and these mounts do not answer: {', '.join(hung)}"
    return ". If the machine is only slow, raise --timeout"


def _prove_broker(confinement: Confinement) -> None:
    """It lets this connection through only if it can read the call."""
    lack = "the run's system calls cannot be read, as where kernel.yama.ptrace_scope is above 1"
    with linux.needed(lack), socket.socket(socket.AF_UNIX) as line:
        line.connect(confinement.gate.address)


def _as_refusal(error: OSError | Refusal) -> Refusal:
    if isinstance(error, Refusal):
        return error
    return CannotConfine(
        f"{error.strerror or error}: {error.filename}" if error.filename else error.strerror or str(error)
    )
