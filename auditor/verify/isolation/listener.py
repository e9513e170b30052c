"""Bring stopped system calls to the broker through seccomp's listener, which is the quick way."""

from __future__ import annotations

import array
import contextlib
import errno
import fcntl
import functools
import os
import select
import socket
import struct
import threading
import time

from loadaudit.auditor.verify.isolation import seccomp, sockets
from loadaudit.auditor.verify.isolation.broker import Broker
from loadaudit.auditor.verify.isolation.calls import ConnectInstead, OpenInstead, Reply, Stop
from loadaudit.auditor.verify.launch import fork
from loadaudit.runtime.isolation.writes import DONE, PROCEED

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTICE, _REPLY, _ADDITION = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_SAME_CORE_WAKE_UP = 1
_AT_THIS_NUMBER = 1
_TRIES_FOR_STACK = 200


@functools.cache
def obstacle() -> str | None:
    """Why no listener can be had here. It is tried in a fork, since a filter cannot be taken off again."""

    def attempt() -> None:
        try:
            listener = seccomp.install_with_listener(None)
            # An unknown call is not found only if the request itself is understood, as from Linux 5.9.
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytearray(_ADDITION.pack(0, 0, listener, 0, 0)))
        except OSError as error:
            os._exit(error.errno or errno.EIO)

    outcome = os.waitstatus_to_exitcode(os.waitpid(fork(attempt), 0)[1])
    if outcome == errno.ENOENT:
        return None
    if outcome == errno.EBUSY:
        return "another program holds the one seccomp listener that a process may have"
    return "this kernel has no seccomp listener"


def enter(watched: seccomp.Watched, keeper: socket.socket) -> None:
    """In the run's first process."""
    listener = seccomp.install_with_listener(watched)
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener]))
    keeper.sendmsg([b"!"], [rights], seccomp.HAND_OVER_FLAGS)
    os.close(listener)


class Listener:
    def __init__(self, first_process: socket.socket, broker: Broker) -> None:
        """In the keeper. Returns once the run's first process has entered, or has failed to."""
        self._broker = broker
        for self._listener in socket.recv_fds(first_process, 1, 1)[1]:
            with contextlib.suppress(OSError):  # From Linux 6.6.
                fcntl.ioctl(self._listener, _SET_FLAGS, _SAME_CORE_WAKE_UP)
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(OSError):  # The process has died meanwhile.
                fcntl.ioctl(self._listener, _RECEIVE, notice := bytearray(_NOTICE.size))
                identity, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
                stop = Stop(thread, number, tuple(arguments))
                self._reply(identity, thread, self._broker.reply_to(stop, functools.partial(_stack_pointer, thread)))

    def _reply(self, identity: int, thread: int, reply: Reply) -> None:
        value = 0
        try:
            if isinstance(reply, OpenInstead):
                value, reply = self._open(identity, reply), DONE
            elif isinstance(reply, ConnectInstead):
                self._connect(identity, thread, reply)
                reply = DONE
        except OSError as error:
            reply = error.errno or errno.EIO
        assert not isinstance(reply, tuple)
        fcntl.ioctl(self._listener, _SEND, _REPLY.pack(identity, value, -(reply or 0), reply is PROCEED))

    def _open(self, identity: int, instead: OpenInstead) -> int:
        """Returns the descriptor's number in the stopped process."""
        own = os.open(instead.path, instead.flags, 0o600)
        try:
            request = bytearray(_ADDITION.pack(identity, 0, own, 0, instead.flags & os.O_CLOEXEC))
            return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))
        finally:
            os.close(own)

    def _connect(self, identity: int, thread: int, instead: ConnectInstead) -> None:
        """Puts a connected socket of the same kind in the place of the process's own."""
        flags, host = sockets.flags_of(thread, instead.descriptor), instead.host
        family = sockets.family_of(thread, instead.descriptor)
        if family == socket.AF_INET6 and ":" not in host:
            host = f"::ffff:{host}"
        with socket.socket(family, socket.SOCK_DGRAM) as own:
            own.connect((host, instead.port))
            own.setblocking(not flags & os.O_NONBLOCK)
            request = _ADDITION.pack(identity, _AT_THIS_NUMBER, own.fileno(), instead.descriptor, flags & os.O_CLOEXEC)
            fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request))


def _stack_pointer(thread: int) -> int | None:
    for _ in range(_TRIES_FOR_STACK):
        try:
            with open(f"/proc/{thread}/syscall", "rb") as file:
                words = file.read().split()
        except OSError:
            return None
        if len(words) > 2:
            return int(words[-2], 16)
        time.sleep(0.001)  # It has yet to fall asleep.
    return None
