"""Sockets that stand in for a server which the run is connected to but must not send to. They note when it does."""

from __future__ import annotations

import contextlib
import select
import socket
import threading

from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacles
from loadaudit.auditor.verify.isolation.sockets import Endpoint

_MOST_SINKS = 64
"""Looking up a name connects a datagram socket to each of its addresses, and sends nothing."""


class DeadEnds:
    """In the keeper."""

    def __init__(self, obstacles: Obstacles) -> None:
        self._obstacles = obstacles
        self._targets: dict[socket.socket, str] = {}
        self._sinks: dict[Endpoint, socket.socket] = {}
        self._lock = threading.Lock()

    def for_stream(self, target: str) -> socket.socket:
        """A connection whose server seems to have hung up, so that a client which can will make a new one."""
        ours, theirs = socket.socketpair()
        ours.shutdown(socket.SHUT_WR)
        with self._lock:
            self._targets[ours] = target
        return theirs

    def for_datagrams(self, endpoint: Endpoint, target: str) -> tuple[str, int]:
        """Where to connect instead. Raises `OSError` if there is no route to `endpoint`.

        Programs connect a datagram socket to learn their own address. The sink lies on that address, so they still do.
        """
        with self._lock:
            if endpoint not in self._sinks:
                if len(self._sinks) == _MOST_SINKS:
                    self._close(self._sinks.pop(next(iter(self._sinks))))
                self._sinks[endpoint] = _sink_for(endpoint)
                self._targets[self._sinks[endpoint]] = target
            address, port = self._sinks[endpoint].getsockname()[:2]
        return address, port

    def look(self) -> None:
        """Notes what has arrived. The keeper calls it many times a second."""
        with self._lock:
            waiting = select.poll()
            by_number = {end.fileno(): end for end in self._targets}
            for number in by_number:
                waiting.register(number, select.POLLIN)
            for number, _ in waiting.poll(0):
                self._take(by_number[number])

    def close(self) -> None:
        """In a fork of the keeper."""
        for end in list(self._targets):
            self._close(end)

    def _take(self, end: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if end.recv(2**16, socket.MSG_DONTWAIT):
                self._obstacles.add(Kind.SERVER, self._targets[end], "", 0)
        if end.type == socket.SOCK_STREAM:
            self._close(end)

    def _close(self, end: socket.socket) -> None:
        del self._targets[end]
        end.close()


def _sink_for(endpoint: Endpoint) -> socket.socket:
    family = socket.AF_INET if endpoint.address.version == 4 else socket.AF_INET6
    with socket.socket(family, socket.SOCK_DGRAM) as route:
        route.connect((str(endpoint.address), endpoint.port))  # This sends nothing.
        source, _, *scope = route.getsockname()
    sink = socket.socket(family, socket.SOCK_DGRAM)
    sink.bind((source, 0, *scope))
    return sink
