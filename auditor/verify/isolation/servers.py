"""The one rule for servers: the run reaches its own, its job's, the system's and the allowed ones, and no other."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loadaudit.auditor.system.hosts import Address, shown_server
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import ranks, sockets
from loadaudit.auditor.verify.isolation.allowed import Allowed
from loadaudit.auditor.verify.isolation.callers import Caller, caller_of
from loadaudit.auditor.verify.isolation.calls import ConnectInstead, Connection, Reply
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.auditor.verify.isolation.dead_ends import DeadEnds
from loadaudit.auditor.verify.isolation.members import Members
from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacles
from loadaudit.auditor.verify.isolation.sockets import Destination, Endpoint
from loadaudit.runtime.isolation.paths import is_within
from loadaudit.runtime.isolation.writes import PROCEED, Answer

_DNS_PORT = 53
# The services that look up hosts and users, take log lines, show windows, and serve a GPU or a job's launcher.
_SYSTEM_SOCKETS = re.compile(
    r"(/private)?(/var)?/run/(nscd/|nslcd/|avahi-daemon/|mDNSResponder|samba/winbindd/|munge/|syslog|nvidia|ibacm"
    r"|systemd/(resolve|userdb|journal)/)|/var/lib/sss/pipes/|/dev/log$|@?/tmp/\.X11-unix/|/tmp/nvidia-|@(cuda|nvidia)"
)
_SHELLS = ("bash", "ksh", "ksh93", "zsh")


class _Verdict(NamedTuple):
    """For a destination that is not open to just any client."""

    target: str
    kind: Kind = Kind.SERVER
    is_local: bool = True


class Servers:
    """In the keeper, before the run starts."""

    def __init__(self, confinement: Confinement, members: Members, obstacles: Obstacles) -> None:
        self.allowed = Allowed(confinement.hosts)
        self.dead_ends = DeadEnds(obstacles)
        self._confinement, self._obstacles = confinement, obstacles
        self._ownership = sockets.Ownership(members)
        self._own_sockets = {"@" + confinement.gate.address[1:]}
        """The Unix sockets that are known to be the run's. Each tensor from a worker takes a connection to one."""

    def decide(self, call: Connection, stack_pointer: Callable[[], int | None]) -> Reply:
        """For a stopped system call."""
        thread, destination = call.thread, call.destination
        if destination in self._own_sockets:
            return PROCEED
        if not call.sends and sockets.is_marked_for_reading(thread, call.descriptor):
            return PROCEED
        is_datagram = isinstance(destination, Endpoint) and sockets.is_datagram(thread, call.descriptor)
        verdict = self._judge(destination, thread, is_datagram)
        if verdict is None:
            return PROCEED
        pid, caller = processes.process_of(thread), caller_of(thread, stack_pointer())
        if caller is Caller.SYSTEM or (caller is Caller.COLLECTIVE and _may_be_a_rank(verdict, pid)):
            return PROCEED
        if isinstance(destination, Endpoint) and is_datagram and not call.sends:
            return ConnectInstead(call.descriptor, *self.dead_ends.for_datagrams(destination, verdict.target))
        if verdict.kind is Kind.SERVER and _is_shell(thread):
            # A shell goes on after a failed redirection unasked, so that does not show that the script can do without.
            self._obstacles.end_run(verdict.target, "a redirection in a shell")
        return self._refuse(verdict, "", pid, on_main_thread=thread == pid)

    def decide_connection(self, destinations: Sequence[Destination], pid: int) -> Answer:
        """For a Python socket, where no system call is stopped. A name may have several addresses."""
        verdicts = []
        for destination in destinations:
            verdict = self._judge(destination, pid, is_datagram=False)
            if verdict and verdict.kind is Kind.CLOSED_PORT:
                verdict = self._judge(destination, pid, is_datagram=True)
            verdicts.append(verdict)
        worst = _worst(verdicts)
        return self._refuse(worst, "", pid) if worst else PROCEED

    def decide_request(
        self, host: str, port: int, addresses: Sequence[Address], operation: str, ends_run: bool, pid: int
    ) -> Answer:
        """For an HTTP request that may change its server."""
        if self.allowed.has_name(host, port):
            return PROCEED
        verdicts: list[_Verdict | None] = [] if addresses else [_Verdict("")]
        for endpoint in (Endpoint(address, port) for address in addresses):
            if self._ownership.is_local(endpoint.address):
                verdicts.append(self._judge(endpoint, pid, is_datagram=False))
            else:
                verdicts.append(None if self.allowed.has_address(endpoint) else _Verdict(""))
        worst = _worst(verdicts)
        if worst is None:
            return PROCEED
        target = shown_server(host, port)
        if ends_run and worst.kind is Kind.SERVER:
            self._obstacles.end_run(target, operation)
        return self._refuse(worst._replace(target=target), operation, pid)

    def closed_target(self, destination: Destination, is_datagram: bool) -> str | None:
        """The name of a server that the run must not send to. None for any other."""
        verdict = self._judge(destination, os.getpid(), is_datagram)
        return verdict.target if verdict else None

    def _refuse(self, verdict: _Verdict, detail: str, pid: int, on_main_thread: bool = False) -> int:
        self._obstacles.add(verdict.kind, verdict.target, detail, pid, on_main_thread)
        return errno.ECONNREFUSED if verdict.kind is Kind.CLOSED_PORT else errno.EACCES

    def _judge(self, destination: Destination, thread: int, is_datagram: bool) -> _Verdict | None:
        """None if any client may go there."""
        if isinstance(destination, str):
            return self._judge_socket(destination, thread)
        if destination.port == _DNS_PORT:
            return None
        is_local = self._ownership.is_local(destination.address)
        if not is_local and not is_datagram and not self.allowed.knows(destination.address):
            self.allowed.learn_from(processes.command_of(thread))
        if self.allowed.has_endpoint(destination):
            return None
        listener = self._ownership.listener_at(destination, is_datagram) if is_local else None
        if listener and listener.is_own:
            self._obstacles.forget_closed_port(destination.port)
            return None
        kind = Kind.CLOSED_PORT if is_local and not listener else Kind.SERVER
        return _Verdict(self.allowed.shown(destination), kind, is_local)

    def _judge_socket(self, name: str, thread: int) -> _Verdict | None:
        place = self._place_of(name, thread)
        real = place.removeprefix(self._confinement.private_prefix)
        if _SYSTEM_SOCKETS.match(name) or _SYSTEM_SOCKETS.match(real) or self.allowed.has_socket(real):
            return None
        if (mps := os.environ.get("CUDA_MPS_PIPE_DIRECTORY")) and is_within(real, os.path.realpath(mps)):
            return None
        if not self._is_socket(place):
            return None  # The call fails by itself.
        for bound, holder in self._ownership.unix_names():
            with contextlib.suppress(OSError):
                if not bound.startswith(("/", "@")):
                    bound = os.path.join(processes.working_directory(holder), bound)  # noqa: PLW2901
                if self._place_of(bound, holder) == place:
                    self._own_sockets.add(name)
                    return None
        return _Verdict(real)

    def _place_of(self, name: str, thread: int) -> str:
        return name if name.startswith("@") else self._confinement.resolve(name, thread)

    def _is_socket(self, place: str) -> bool:
        if place.startswith("@"):
            return place in sockets.bound_unix_names()
        try:
            return stat.S_ISSOCK(os.stat(self._confinement.outside(place)).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return False


def _may_be_a_rank(verdict: _Verdict, pid: int) -> bool:
    """On this machine, another job's store may hold the very port that the run's ranks were told to meet at."""
    return not verdict.is_local or verdict.kind is Kind.CLOSED_PORT or ranks.may_have_ranks_outside(pid)


def _worst(verdicts: Sequence[_Verdict | None]) -> _Verdict | None:
    """Of a name's addresses. One at which nobody listens does not count against another that is open."""
    closed = [each for each in verdicts if each]
    for verdict in closed:
        if verdict.kind is Kind.SERVER:
            return verdict
    return closed[0] if closed and len(closed) == len(verdicts) else None


def _is_shell(thread: int) -> bool:
    return os.path.basename(os.readlink(f"/proc/{thread}/exe")) in _SHELLS
