"""A command's steps and checkpoints, which say where a restart has taken the training up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .base import Event


class Position(NamedTuple):
    """How far a loader has been read."""

    loader: str
    number: int
    """Of the pass, as the ledger knows it."""
    drawn: int


@dataclass
class Stepped(Event):
    """The weights have been updated. Step 0 is the state in which the training began."""

    step: int
    backwards: int
    """All backward passes so far."""
    weights: str
    """A digest of some of them. Empty where there is no optimizer."""
    positions: list[Position]
    """Of the loaders that have delivered since the step before, the latest last."""
    is_drawn_in_thread: bool = False
    """Another thread than the step's draws the batches."""


@dataclass
class DrawnAhead(Event):
    """We have drawn on from a pass, whose last batches therefore reached no step."""

    number: int


@dataclass
class CheckpointWritten(Event):
    """The program has begun to write a file, after taking the weights out of its model."""

    step: int
    """That of the weights."""
    path: str


@dataclass
class CheckpointRead(Event):
    """The restarted program has opened a file that the first run wrote while it trained."""

    path: str


@dataclass
class TrainerSeen(Event):
    """A known trainer draws the batches."""

    name: str
    saves: bool
    skips_no_data: bool = False
    """It is told not to skip what a resumed epoch has had."""
    batches_left: int | None = None
    """How many more it will take in this epoch, where it counts them itself."""
