"""Read the processes' event files as they grow."""

from __future__ import annotations

import json
import os
import types
import typing
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from loadaudit.runtime.events import code, dry_run, resources, resume, run, samples, scan, state, timing  # noqa: F401
from loadaudit.runtime.events.base import KINDS, Event
from loadaudit.runtime.events.log import SUFFIX

Decoder = Callable[[Any], Any]


class EventFiles:
    def __init__(self, folder: str, real_paths: Callable[[str], str] = str) -> None:
        self._folder, self._real_paths = folder, real_paths
        self._offsets: dict[str, int] = {}
        self._places: dict[tuple[int, type, int], int] = {}
        self.events: list[Event] = []
        self.stacks: dict[int, list[str]] = defaultdict(list)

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
        try:
            event = decode({**json.loads(line), "pid": pid})
        except (ValueError, TypeError):
            self.stacks[pid].append(line.encode().decode("unicode_escape", errors="replace"))
            return
        place = len(self.events)
        if event.revises is not None:
            place = self._places.setdefault((pid, type(event), event.revises), place)
        self.events[place : place + 1] = [event]


def decode(fields: dict[str, Any]) -> Event:
    kind: Any = KINDS[fields.pop("event")]
    decoders = _field_decoders(kind)
    event: Event = kind(**{name: decoders[name](value) for name, value in fields.items()})
    return event


@cache
def _field_decoders(kind: Any) -> dict[str, Decoder]:
    return {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}


def _decoder(hint: Any) -> Decoder:
    """JSON has only lists, where events have tuples and named tuples."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        inner = _decoder(arguments[0])
        return lambda value: None if value is None else inner(value)
    if origin is list or arguments[-1:] == (...,):
        item = _decoder(arguments[0])
        return _same if item is _same and origin is list else lambda value: origin(map(item, value))
    parts = list(map(_decoder, arguments)) if origin is tuple else None
    if hasattr(hint, "_fields"):
        parts = list(_field_decoders(hint).values())
        if all(part is _same for part in parts):
            return typing.cast(Decoder, hint._make)
    if parts is None:
        return _same
    make = getattr(hint, "_make", tuple)
    return lambda value: make(part(each) for part, each in zip(parts, value, strict=True))


def _same(value: Any) -> Any:
    return value
