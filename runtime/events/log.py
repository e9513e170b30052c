"""One append-only file per process, written at once. A line holds `@`, the event's kind, and its fields as JSON.

faulthandler writes its stacks into the same file, as plain text.
"""

from __future__ import annotations

import base64
import contextlib
import faulthandler
import itertools
import json
import os
import signal
import time
from collections.abc import Callable, Hashable
from typing import Any

from .base import Event, Reader

SUFFIX = ".events"
STACKS_SIGNAL = getattr(signal, "SIGURG", signal.SIGTERM)
"""Ignored by default, so it cannot hurt a process that has no handler."""


def _plain(value: Any) -> object:
    """A user's setting may be a number of numpy's or torch's."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value.item()


_encode = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


class EventLog:
    def __init__(self, folder: str, current_reader: Callable[[], Reader]) -> None:
        self._folder, self._current_reader = folder, current_reader
        self.descriptor, self._inode = -1, -1
        self._numbers = itertools.count()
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

    def stamp(self, event: Event) -> None:
        if not event.time:
            event.time = time.monotonic()
            event.reader = event.reader if event.reader != Reader() else self._current_reader()

    def write(self, event: Event) -> None:
        self.stamp(event)
        line = f"@{type(event).__name__} {_encode(vars(event))}"
        with contextlib.suppress(OSError):
            if not self._is_ours():
                self._open()
            os.write(self.descriptor, f"\n{line}\n".encode())

    def revise(self, event: Event) -> None:
        """Write an event that may be changed and written again."""
        if event.revises is None:
            event.revises = next(self._numbers)
        self.write(event)


class Tally:
    """Counts repeated events, and writes each only when its count doubles and at the end."""

    _MAX_KEYS = 2000

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._events: dict[Hashable, Event] = {}

    def add(self, key: Hashable, first: Callable[[], Event]) -> None:
        if event := self._events.get(key):
            event.count += 1
        elif len(self._events) < self._MAX_KEYS:
            event = self._events[key] = first()
        if event and event.count & (event.count - 1) == 0:
            self._log.revise(event)

    def flush(self) -> None:
        for event in list(self._events.values()):
            if event.count & (event.count - 1):
                self._log.revise(event)

    def clear(self) -> None:
        self._events.clear()
