"""Random generators and dataset state, on both sides of the fork."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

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


@dataclass
class CacheFilled(Event):
    """A container of the dataset gained entries in a worker."""

    attribute: Attribute
    entries: int
    samples: int


class Piece(NamedTuple):
    """An attribute or a variable that the code of a fetch, or of the sampler, names."""

    path: str
    name: str
    holds: Literal["value", "container", "shared", "generator", "iterator", "handle"]
    of_sampler: bool
    classes: list[str]
    """Those of the object that has the attribute. Empty for a variable."""
    seen_from: Frame | None
    """For a variable: a function that uses it, or the start of its module."""
    aliases: list[str]
    """The loop's own names for the container: `function:variable`, or `.attribute`."""
    keys: list[str]
    """Of a dictionary: those that the code spells out."""
    setters: list[str]
    getters: list[str]
    """A library's other methods that assign it, and that read it."""


@dataclass
class Border(Event):
    """What a DataLoader's workers get a copy of, and what its sampler runs ahead with."""

    pieces: list[Piece]
    functions: list[Frame]
    """The user's that a fetch, the sampler or `worker_init_fn` can run."""
    is_whole: bool
    is_batched: bool
    """The DataLoader itself makes the batches."""
    forks: bool
    """Its workers start as forks, and so do not import the script again."""


@dataclass
class LoopEntered(Event):
    """The user's lines that began an epoch of a DataLoader."""

    stack: Stack


@dataclass
class PiecesChanged(Event):
    """The paths of the pieces that were seen to change, by when they did."""

    in_fetches: list[str]
    between_fetches: list[str]
    between_epochs: list[str]
    counters: list[str]
    """Numbers that every fetch has moved on by the same step."""


@dataclass
class Inherited(Event):
    """The paths of what a worker still has as the main process left it."""

    generators: list[str]
    """After `worker_init_fn`."""
    handles: list[str]
    """After its first fetch."""


@dataclass
class LoaderConfigured(Event):
    """A DataLoader's constructor has ended, with these of the settings that `tune` may change."""

    made: Stack
    dataset_id: int
    settings: dict[str, int | bool]
