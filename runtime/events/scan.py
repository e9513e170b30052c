"""Reading every sample once."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ..origins import Stack
from .base import Event


class Where(NamedTuple):
    position: int
    """The index, the place in the sampler's order, or a stream's count within its reader."""
    file: str


@dataclass
class ScanStarted(Event):
    """A dataset is about to be read."""

    size: int | None
    is_stream: bool
    first: int = 0
    """The position to begin at, where a sample has ended an earlier run."""
    counted_before: int = 0
    """What the run's count of batches stood at."""


@dataclass
class Scanned(Event):
    """The samples that a reader has lately met and that have something in common. `count` says how many."""

    kind: str
    """`raises`, `swallowed`, `dies`, `nan`, `infinity`, or `structure` and `shape`, which every sample has."""
    what: str
    stack: Stack = ()
    samples: list[Where] = field(default_factory=list)
    handler_lines: list[int] = field(default_factory=list)
    error: str = ""
    """Its class."""
    parts: list[str] = field(default_factory=list)
    """Of a structure or a shape. There are none for the forms that are too many to tell apart."""


class ScanEnding(str, enum.Enum):
    COMPLETE = "complete"
    WENT_ROUND = "went-round"
    """A stream with no end gives only samples that it has given before."""
    OUT_OF_TIME = "out-of-time"
    ERROR = "error"


@dataclass
class ScanEnded(Event):
    ending: ScanEnding
    read: int
