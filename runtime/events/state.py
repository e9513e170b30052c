"""Random generators and dataset state, on both sides of the fork."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..origins import Frame, Stack
from .base import Event


class Drawn(NamedTuple):
    path: str
    start: str
    after: str
    is_users: bool
    is_global: bool
    lines: Stack


class Counter(NamedTuple):
    name: str
    start: int
    lines: Stack


@dataclass
class Draws(Event):
    """The generators that a reader has drawn from since the start of its epoch."""

    fetch: int
    generators: list[Drawn]
    counters: list[Counter]
    """Attributes that feed a seed, and that the reader has changed."""
    reseeded: bool
    is_stream: bool


@dataclass
class Seeded(Event):
    """A line seeded a generator while samples were fetched."""

    at: Frame
    constant: bool
    """It had the same arguments each time."""
    samples: int
    names: list[str]
    """The attributes that its function reads."""


@dataclass
class SamplerUsed(Event):
    """A shuffling `DistributedSampler` was iterated."""

    stack: Stack
    passes: int = 0
    epoch_set: bool = False
    set_by_us: bool = False
    """A factory's sampler, for which we stand in for the training loop."""


class Attribute(NamedTuple):
    path: str
    lines: Stack
    """Those that write it."""


@dataclass
class StateChanged(Event):
    """Between two epochs, the main process changed part of the dataset."""

    attribute: Attribute
    before: str
    after: str


@dataclass
class StateUsed(Event):
    """The paths of the dataset's attributes that a reader's code reads, and those that it has changed."""

    read: list[str]
    changed: list[str]
    settable: list[str]
    """Those that it reads, and that other code can assign."""
    counted: list[str] = field(default_factory=list)
    """The numbers among those that it has changed."""


@dataclass
class CacheFilled(Event):
    """A container of the dataset gained entries in a worker."""

    attribute: Attribute
    entries: int
    samples: int
