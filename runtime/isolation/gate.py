"""Put questions about servers to the run's keeper, which knows the run's own and those that the user has allowed."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from typing import Any

from .state import ViewState

REQUEST, CONNECTION, ALLOWS, NAME, TRACKER = "request", "connection", "allows", "name", "tracker"
"""The kinds of question."""

READING_MARK = os.O_APPEND
"""Set on the socket of an HTTP client whose requests we check. It means nothing to a socket, and the keeper sees it."""


class Gate:
    def __init__(self, state: ViewState) -> None:
        self._address, self._key = state.gate, state.gate_key
        self._open_to_changes: set[tuple[str, int]] = set()
        self._told: set[tuple[str, ...]] = set()

    def require_request(self, host: str, port: int, operation: str, ends_run: bool) -> None:
        """Raises `OSError` unless the run may send this server a request that could change it."""
        if (host, port) in self._open_to_changes:
            return
        error = self._ask(REQUEST, host, port, _addresses_of(host), operation, ends_run)
        if error:
            raise OSError(error, f"loadaudit did not send {operation} to {host}:{port}")
        self._open_to_changes.add((host, port))

    def require_connection(self, address: Any) -> None:
        """Where the keeper sees no system call. Takes the address as a socket does, and raises `OSError`."""
        if isinstance(address, tuple):
            host, port = os.fsdecode(address[0]), address[1]
            error = self._ask(CONNECTION, host, port, _addresses_of(host))
        else:
            path = os.fsdecode(address)
            if path == self._address:
                return
            error = self._ask(CONNECTION, path if path.startswith("\0") else os.path.abspath(path), None, [])
        if error:
            raise OSError(error, os.strerror(error))

    def allows(self, host: str, port: int) -> bool:
        """Whether `--allow-host` names this server."""
        return bool(self._ask(ALLOWS, host, port))

    def tell_name(self, name: str, addresses: Sequence[str]) -> None:
        """What a lookup gave, so that the keeper knows a connection by the name that the run used."""
        news = (name, *addresses)
        if name not in addresses and news not in self._told:
            self._told.add(news)
            with contextlib.suppress(OSError):
                self._ask(NAME, name, addresses)

    def tell_tracker(self, tracker: str, host: str, port: int, was_needed: bool) -> None:
        """A tracker is kept from its server. `was_needed` if the code has asked for something that only that has."""
        with contextlib.suppress(OSError):
            self._ask(TRACKER, tracker, host, port, was_needed)

    def _ask(self, question: str, *details: object) -> Any:
        import _socket

        line = _socket.socket(_socket.AF_UNIX)
        try:
            line.settimeout(None)
            line.connect(self._address)
            line.sendall(json.dumps([self._key, question, os.getpid(), *details]).encode() + b"\n")
            reply = line.recv(64)
        finally:
            line.close()
        if not reply:
            raise PermissionError("the process that keeps the run's view gave no answer")
        return json.loads(reply)


def _addresses_of(host: str) -> list[str]:
    import _socket

    try:
        return [str(found[4][0]) for found in _socket.getaddrinfo(host, None, 0, _socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []  # Behind a proxy, only the proxy may know the name.
