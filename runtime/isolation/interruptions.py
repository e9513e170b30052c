"""Repeat a connection that a signal interrupted while it waited for the keeper.

Python takes an interrupted `connect` to be under way, and returns with no connection. torch makes one for each tensor
from a worker, and gets a signal whenever a worker ends.
"""

from __future__ import annotations

import errno
import functools
import os
from typing import Any

_ATTEMPTS = 20


def repeat_connections(socket: Any) -> None:
    original = socket.socket.connect

    @functools.wraps(original)
    def connect(own: Any, address: Any, /) -> None:
        original(own, address)
        for _ in range(_ATTEMPTS if own.type == socket.SOCK_STREAM else 0):
            if _has_peer(own):
                return
            try:
                original(own, address)
            except OSError as error:
                if error.errno == errno.EISCONN:  # It was made, and the peer has reset it since.
                    return
                raise
        if own.type == socket.SOCK_STREAM and not _has_peer(own):
            raise InterruptedError(errno.EINTR, os.strerror(errno.EINTR))

    socket.socket.connect = connect


def _has_peer(connection: Any) -> bool:
    try:
        connection.getpeername()
    except OSError as error:
        return error.errno != errno.ENOTCONN
    return True
