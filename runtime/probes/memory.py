"""Private memory, and the containers that may explain it."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any

from ..events.resources import Container, ResourceSnapshot
from ..inspection.bytecode import definition_of
from ..inspection.reach import CONTAINERS, Held, is_users, reachable
from ..origins import Stack
from .probe import Probe

_LARGE_CONTAINER = 20_000
_GROWN_BY = 8


class Memory(Probe):
    def install(self) -> None:
        self._first_sizes: dict[str, int] | None = None
        self._was_forked = False
        self._lines: dict[tuple[str, bool], Stack] = {}

    def forked(self) -> None:
        self._first_sizes, self._was_forked = None, True

    def snapshot(self, snapshot: ResourceSnapshot) -> None:
        snapshot.private_mb = _megabytes("/proc/self/status", b"RssAnon")
        if snapshot.round <= 1 and snapshot.moment == "tick":
            self._count_containers(snapshot)
            if self._was_forked and snapshot.large:
                # RSS hides the pages that a worker copies from its parent. This read walks every page, so it is rare.
                snapshot.dirty_mb = _megabytes("/proc/self/smaps_rollup", b"Private_Dirty")

    def _count_containers(self, snapshot: ResourceSnapshot) -> None:
        sized = [(held, size) for held in reachable(self.context.roots()) if (size := _size(held.value)) is not None]
        if self._first_sizes is None:
            self._first_sizes = {held.path: size for held, size in sized}
        grown = [(held, size) for held, size in sized if size - self._first_sizes.get(held.path, size) >= _GROWN_BY]
        large = sorted((pair for pair in sized if pair[1] >= _LARGE_CONTAINER), key=lambda pair: -pair[1])
        snapshot.grown = [self._describe(held, size, grows=True) for held, size in grown[:4]]
        snapshot.large = [self._describe(held, size, grows=False) for held, size in large[:2]]

    def _describe(self, held: Held, size: int, grows: bool) -> Container:
        value = held.value
        is_cache = not issubclass(type(value), CONTAINERS)
        if (held.path, grows) not in self._lines:
            lines = [definition_of(value.__wrapped__)] if is_cache else held.lines(self.tracer.codes(), grows)
            self._lines[held.path, grows] = tuple(filter(None, lines))
        limit = value.cache_info().maxsize if is_cache else value.maxlen if isinstance(value, deque) else None
        return Container(
            held.path,
            type(value).__name__,
            size,
            limit is not None,
            is_users(held.owner),
            self._lines[held.path, grows],
        )


def _size(value: Any) -> int | None:
    if type(value).__name__ == "_lru_cache_wrapper":
        return int(value.cache_info().currsize)
    base: Any = next((kind for kind in CONTAINERS if issubclass(type(value), kind)), None)
    return base.__len__(value) if base else None


def _megabytes(path: str, field: bytes) -> float | None:
    with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
        return int(file.read().split(field + b":")[1].split()[0]) / 1024
    return None
