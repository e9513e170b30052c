"""The event protocol: one append-only file per process, one JSON object per line, written at once.

faulthandler writes its stacks into the same file, as plain text.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import signal
import time
from collections.abc import Hashable
from typing import Any

SUFFIX = ".events"
STACKS_SIGNAL = getattr(signal, "SIGURG", signal.SIGTERM)
"""Ignored by default, so it cannot hurt a process that has no handler."""


class EventLog:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.descriptor, self._inode = -1, -1
        self._open()

    def _open(self) -> None:
        path = os.path.join(self._folder, f"{os.getpid()}{SUFFIX}")
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._inode = os.fstat(self.descriptor).st_ino
        faulthandler.register(STACKS_SIGNAL, self.descriptor)
        self.catch_fatal_signals()

    def _is_ours(self) -> bool:
        """Code that closes every descriptor may have given our number to one of its own files."""
        try:
            return os.fstat(self.descriptor).st_ino == self._inode
        except OSError:
            return False

    def catch_fatal_signals(self) -> None:
        faulthandler.disable()
        faulthandler.enable(self.descriptor, all_threads=False)

    def forked(self) -> None:
        if self._is_ours():
            os.close(self.descriptor)
        with contextlib.suppress(OSError):
            self._open()

    def write(self, event: str, /, **fields: Any) -> None:
        line = json.dumps({"event": event, "time": time.monotonic(), **fields}, default=str)
        with contextlib.suppress(OSError):
            if not self._is_ours():
                self._open()
            os.write(self.descriptor, f"\n{line}\n".encode())


class Tally:
    """Counts a repeated event, and writes it only when its count doubles and at the end. The last record stands."""

    _MAX_KEYS = 2000

    def __init__(self, log: EventLog, event: str) -> None:
        self._log, self._event = log, event
        self._entries: dict[Hashable, dict[str, Any]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def add(self, key: Hashable, **first: Any) -> None:
        if key not in self._entries:
            if len(self._entries) >= self._MAX_KEYS:
                return
            self._entries[key] = {"tally": len(self._entries), "count": 0, **first}
        entry = self._entries[key]
        count = entry["count"] = entry["count"] + 1
        if count & (count - 1) == 0:
            self._log.write(self._event, **entry)

    def flush(self) -> None:
        for entry in list(self._entries.values()):
            if entry["count"] & (entry["count"] - 1):
                self._log.write(self._event, **entry)

    def clear(self) -> None:
        self._entries.clear()
