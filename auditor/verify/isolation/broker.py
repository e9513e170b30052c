"""Decide, in the keeper, the system calls that seccomp has stopped and the questions that hooks ask."""

from __future__ import annotations

import errno
import os
import time
import traceback
from collections.abc import Callable
from typing import Any

from loadaudit.auditor.system.hosts import parse_address, shown_server
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import calls, launchers, signals
from loadaudit.auditor.verify.isolation.calls import Execution, OpenInstead, Reply, Stop
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.auditor.verify.isolation.members import Members
from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacles
from loadaudit.auditor.verify.isolation.servers import Servers
from loadaudit.auditor.verify.isolation.sockets import Destination, Endpoint
from loadaudit.runtime.isolation import gate
from loadaudit.runtime.isolation.state import Denied
from loadaudit.runtime.isolation.writes import OPEN, PROCEED, Write

_NOTICEABLE_SECONDS = 2.0


class Broker:
    def __init__(self, confinement: Confinement, members: Members) -> None:
        self._confinement, self._members = confinement, members
        self.obstacles = Obstacles()
        self.servers = Servers(confinement, members, self.obstacles)
        self._refusal: str | None = None
        self._at_work: tuple[Write, float] | None = None

    @property
    def refusal(self) -> str | None:
        """Why the run must be ended."""
        return self._refusal or self.obstacles.refusal

    def held_up(self) -> str | None:
        """The path whose private copy a process has long been waiting for."""
        work = self._at_work
        return work[0].path if work and time.monotonic() - work[1] > _NOTICEABLE_SECONDS else None

    def reply_to(self, stop: Stop, stack_pointer: Callable[[], int | None]) -> Reply:
        try:
            if stop.call.kind in (calls.CONNECT, calls.SEND):
                return self._reply_to_connections(stop, stack_pointer)
            if stop.call.kind == calls.SIGNAL:
                return signals.decide(calls.decode_signal(stop), self._members, self.obstacles)
            return self._reply_to_file_call(stop)
        except Denied as denied:
            self._refusal = self._refusal or str(denied)
            return errno.EACCES
        except FileNotFoundError:
            return errno.ENOENT if stop.call.kind not in calls.BEYOND_FILES else errno.EBADF
        except OSError as error:
            return error.errno or errno.EIO
        except Exception:
            self._fail()
            return errno.EACCES

    def answer(self, question: str, pid: int, details: list[Any]) -> object:
        """For the gate."""
        try:
            return self._answer(question, pid, details)
        except OSError as error:
            return error.errno or errno.EIO
        except Exception:
            self._fail()
            return errno.EACCES

    def _fail(self) -> None:
        self._refusal = self._refusal or f"isolation failed, which is a bug in loadaudit:\n{traceback.format_exc()}"

    def _reply_to_connections(self, stop: Stop, stack_pointer: Callable[[], int | None]) -> Reply:
        try:
            connections = calls.decode_connections(stop)
        except PermissionError:
            pid = processes.process_of(stop.thread)
            self.obstacles.add(Kind.UNREADABLE, processes.name_of(pid), "", pid)
            raise
        for connection in connections:
            if (reply := self.servers.decide(connection, stack_pointer)) is not PROCEED:
                return reply
        return PROCEED

    def _reply_to_file_call(self, stop: Stop) -> Reply:
        confinement = self._confinement
        try:
            call = calls.decode_file_call(stop)
        except OSError:  # The process cannot be read, or its arguments are not valid.
            return confinement.answer_if_unknown
        if isinstance(call, Execution):
            if os.path.exists(confinement.outside(call.path)):
                words = [call.path, *call.words[1:]]
                launchers.require_local(words, confinement.outside(call.cwd), stores=not confinement.hosts)
                confinement.before_execution(call.words, call.cwd)
            return PROCEED
        if call is None:
            return PROCEED
        if stop.number == calls.BIND and os.path.lexists(confinement.outside(call.path)):
            return PROCEED  # It fails with the error by which servers know a stale socket.
        self._at_work = call, time.monotonic()
        try:
            if call.kind == OPEN and (stand_in := confinement.stand_in_for(call)):
                return OpenInstead(stand_in, call.flags)
            return confinement.decide(call)
        finally:
            self._at_work = None

    def _answer(self, question: str, pid: int, details: list[Any]) -> object:
        match question, details:
            case gate.REQUEST, [host, port, found, operation, ends_run]:
                addresses = [parse_address(each) for each in found]
                return self.servers.decide_request(host, port, addresses, operation, ends_run, pid)
            case gate.CONNECTION, [path, None, _]:
                return self.servers.decide_connection([path.replace("\0", "@")], pid)
            case gate.CONNECTION, [host, port, found]:
                addresses = [parse_address(each) for each in found]
                self.servers.allowed.learn(host, addresses)
                endpoints: list[Destination] = [Endpoint(address, port) for address in addresses]
                return self.servers.decide_connection(endpoints, pid)
            case gate.ALLOWS, [host, port]:
                return self.servers.allowed.has_name(host, port)
            case gate.NAME, [name, found]:
                self.servers.allowed.learn(name, [parse_address(each) for each in found])
            case gate.TRACKER, [tracker, host, port, was_needed]:
                kind = Kind.TRACKER_READ if was_needed else Kind.TRACKER
                self.obstacles.add(kind, shown_server(host, port), tracker, pid)
        return None
