"""Reading every sample once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..origins import Stack
from .base import Event


class Where(NamedTuple):
    position: int
    """The index, or a stream's count within its reader."""
    file: str


@dataclass
class ScanStarted(Event):
    """A dataset is about to be read."""

    size: int | None
    is_stream: bool


@dataclass
class Scanned(Event):
    """The samples that a reader has lately met and that have something in common. `count` says how many."""

    kind: str
    """`raises`, `swallowed`, `dies`, `nan`, or `structure` and `shape`, which every sample has."""
    what: str
    stack: Stack
    samples: list[Where]
    handler_lines: list[int]


@dataclass
class ScanEnded(Event):
    """Every reader has come to its end, or to an error that a stream cannot go on from."""

    complete: bool
