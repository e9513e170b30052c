"""Read the processes' event files as they grow."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable

import msgspec

from loadaudit.runtime.events import code, dry_run, resources, restart, resume, run, samples, scan, state, timing  # noqa: F401
from loadaudit.runtime.events.base import KINDS, Event
from loadaudit.runtime.events.log import SUFFIX
from loadaudit.runtime.origins import describe_error

EVENTS = "events"
"""The part of ours that has failed where an event does not fit its class."""


class EventFiles:
    def __init__(self, folder: str, real_paths: Callable[[str], str] = str) -> None:
        self._folder, self._real_paths = folder, real_paths
        self._offsets: dict[str, int] = {}
        self._places: dict[tuple[int, type, int], int] = {}
        self.events: list[Event] = []
        self.stacks: dict[int, list[str]] = defaultdict(list)

    def clear_folder(self) -> None:
        """Of the events of an earlier run in the same view."""
        for entry in os.scandir(self._folder):
            if entry.name.endswith(SUFFIX):
                os.unlink(entry.path)

    def read(self) -> list[Event]:
        """Returns the new ones."""
        known = len(self.events)
        for entry in os.scandir(self._folder):
            offset = self._offsets.get(entry.name, 0)
            if entry.name.endswith(SUFFIX) and entry.stat().st_size > offset:
                with open(entry.path, "rb") as file:
                    file.seek(offset)
                    whole, newline, _ = file.read().rpartition(b"\n")
                self._offsets[entry.name] = offset + len(whole) + len(newline)
                for line in filter(None, self._real_paths(whole.decode(errors="replace")).split("\n")):
                    self._add(int(entry.name.removesuffix(SUFFIX)), line)
        return self.events[known:]

    def _add(self, pid: int, line: str) -> None:
        if not line.startswith("@"):
            self.stacks[pid].append(line.encode().decode("unicode_escape", errors="replace"))
            return
        kind, _, fields = line[1:].partition(" ")
        try:
            # msgspec's own parser refuses the lone surrogates of a file name that is not UTF-8.
            event = msgspec.convert(json.loads(fields), KINDS[kind])
        except (ValueError, KeyError) as error:
            event = run.OwnFault(EVENTS, describe_error(ValueError(f"{kind[:40]}: {error}")))
        event.pid, place = pid, len(self.events)
        if event.revises is not None:
            place = self._places.setdefault((pid, type(event), event.revises), place)
        self.events[place : place + 1] = [event]
