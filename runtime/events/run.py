"""The course of a run: its processes, its loaders, and how it ended."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..origins import ErrorText, Stack
from .base import Event

Ending = Literal[
    "measured", "checkpointed", "untrained", "not-named", "no-loader", "source-found", "own-fault", "scanned"
]


@dataclass
class ProcessStarted(Event):
    """The runtime is in this process."""

    parent: int


@dataclass
class UserFiles(Event):
    """The user's modules that have been imported."""

    paths: list[str]


@dataclass
class Activity(Event):
    """A pass or a scenario begins."""

    doing: str


@dataclass
class TargetFailed(Event):
    """The target or the step could not be imported or called."""

    spec: str
    text: str


@dataclass
class LoaderMade(Event):
    """A loader was constructed."""

    made: Stack


class LoaderFacts(NamedTuple):
    family: str
    kind: str
    length: int | None = None
    workers: int | None = None
    """None where the family does not show them."""
    prefetched: int = 0
    """How many batches its workers make ahead."""
    persistent: bool = False
    is_stream: bool = True
    batch_size: int | None = None
    """0 where it batches samples, in numbers that only its batches show."""
    shows_sampler: bool = False
    resumable: bool = False
    dispatches: bool = False
    """One rank reads, and deals each batch out to all."""
    may_end: bool = True
    """False for a plain function, which has no way to say that it has run out."""
    draws: bool = False
    """A function that picks each batch at random."""
    source: str = ""
    """For a function: its name, and the split that it is asked for."""


@dataclass
class LoaderStarted(Event):
    """An audited loader is iterated for the first time."""

    facts: LoaderFacts
    made: Stack
    world: int = 1
    local_world: int | None = None
    can_repeat: bool = True
    can_rebuild: bool = False
    is_wanted: bool = True
    """False where `--loader` names another."""

    @classmethod
    def here(cls, facts: LoaderFacts, made: Stack, world: int, is_wanted: bool) -> LoaderStarted:
        """For a command, whose launcher says how many ranks this machine has."""
        local = os.environ.get("LOCAL_WORLD_SIZE", "")
        return cls(facts, made, world, int(local) if local.isdigit() else None, is_wanted=is_wanted)


@dataclass
class TrainingSeen(Event):
    """What has followed a command's loader so far."""

    trains: bool
    """Backward passes or optimizer steps followed its batches."""
    with_gradients: bool
    has_model: bool
    batches_per_step: int = 1
    delivered: int = 0
    """The batches that the loop has received, without replayed ones."""
    reaches_model: bool = False
    """A module with parameters was called after one of its batches."""


@dataclass
class SourceFound(Event):
    """The results of this function reach the model."""

    spec: str
    """As `--source` takes it."""
    is_generator: bool


@dataclass
class EpochCut(Event):
    """The loader that trains has been measured, and the command goes on past the rest of its epoch."""


@dataclass
class ReadUnasked(Event):
    """We read a loader that the program has made, and has not come to."""


@dataclass
class ReadFailed(Event):
    """A loader that the program had not yet come to failed when we read it."""

    why: str


@dataclass
class EpochEnded(Event):
    """An epoch of the audited loader ran out, or we stopped drawing from it."""

    batches: int
    complete: bool
    length: int | None
    seconds: float = 0.0
    number: int = 0
    """Of the pass, as the ledger knows it."""


@dataclass
class DrawnOn(Event):
    """Drawing on stopped before the epoch's end, at one of its bounds."""

    bound: Literal["batches", "seconds", "stall", "sampler", "rounds", "loop"]
    """`sampler` means that it was given up, since the sampler shows the rest. `rounds` is of an endless stream, and
    `loop` of a function that the loop tells which batch it wants."""


@dataclass
class ChecksRan(Event):
    """The probes have watched this many batches of a loader."""

    batches: int


@dataclass
class TracerLost(Event):
    """Other code took over the tracing of this process."""


@dataclass
class OwnFault(Event):
    """loadaudit's own code raised."""

    part: str
    error: ErrorText


@dataclass
class Raised(Event):
    """An error reached the consumer."""

    error: ErrorText
    in_step: bool = False


@dataclass
class FetchFailed(Event):
    """The sample that a DataLoader's reader was at when an error came, as far as that is known."""

    error: str
    """Its class."""
    index: int | None
    file: str


@dataclass
class RankAsked(Event):
    """The loader's code asked which rank it is."""

    stack: Stack
    on_import: bool


@dataclass
class Finished(Event):
    """The measurement is over, and this process waits to be ended."""

    why: Ending = "measured"


@dataclass
class Exited(Event):
    """A process that consumed batches ends by itself."""

    failure: str = ""
    """The uncaught error, or the status given to `sys.exit`."""
