"""Which sample went where."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..origins import Frame, Stack
from .base import Event


class Sample(NamedTuple):
    """Digests that are equal across processes. Each is empty if it cannot be made."""

    whole: str
    strings: str
    """Of its strings alone, which augmentation leaves as they are."""
    label: str = ""


class Loop(NamedTuple):
    """How the consumer's code goes through a loader."""

    is_repeated: bool = False
    """It lies inside another loop."""
    runs_to_end: bool = False
    """It is a `for` loop of the user's with no way out."""
    epochs: int | None = None
    """How often the script will go through it, where its loops show that."""


class SamplerFacts(NamedTuple):
    chain: list[str]
    """The classes of the sampler and of those inside it, with their bases."""
    length_at: Frame | None = None
    """The `__len__` that the loader's length comes from, if the user wrote it."""
    replicas: int | None = None
    rank: int | None = None
    seed: int | None = None
    repeats_on_purpose: bool = False


@dataclass
class IterationStarted(Event):
    """A DataLoader begins an epoch. Only its first few are written."""

    made: Stack
    workers: int
    is_stream: bool
    persistent: bool
    prefetch_factor: int | None
    pin_memory: bool
    has_init_fn: bool
    is_forked: bool
    """By an explicit context."""
    size: int | None
    """Of a map-style dataset."""
    sampler: SamplerFacts
    loop: Loop = Loop()  # noqa: RUF009


@dataclass
class Iterated(Event):
    """How many batches a DataLoader has delivered in an epoch. Workers may have fetched more."""

    batches: int
    complete: bool


@dataclass
class EmptyEpochs(Event):
    """A DataLoader ended with no batch."""

    made: Stack
    why: str


@dataclass
class ReaderStarted(Event):
    """A worker, or a loader without workers, begins to fetch under the probes."""


@dataclass
class Fetched(Event):
    """One fetch of a stream, before collation."""

    samples: list[Sample]
    exhausted: bool


@dataclass
class Indices(Event):
    """The start of a map-style epoch, as one reader fetched it."""

    digest: str
    samples: list[Sample]


@dataclass
class Delivered(Event):
    """One batch as the consumer got it, where no DataLoader shows the samples."""

    epoch: int
    rows: list[Sample]


@dataclass
class IdentityAsked(Event):
    """A worker's code asked which worker it is."""

    stack: Stack


@dataclass
class ShardsGiven(Event):
    """The list of files or names that a stream's reader is going through."""

    digests: list[str]
    example: str
    endless: bool


@dataclass
class UnevenAllowed(Event):
    """The script uses `Join`, which lets ranks run out at different times."""
