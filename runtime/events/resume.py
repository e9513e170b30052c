"""Saving a loader's state at a checkpoint, and resuming a fresh loader from it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from ..origins import ErrorText, Stack
from .base import Event


class Checkpoint(str, enum.Enum):
    MID_EPOCH = "mid-epoch"
    LAST_BATCH = "last-batch"
    AFTER_LOOP = "after-loop"
    EPOCH_TWO = "epoch-two"
    TWICE = "twice"


@dataclass
class Uninterrupted(Event):
    """A fresh loader's first epochs. The first such run gives the states; a second shows what is left to chance."""

    passes: list[int]
    """The number that the ledger knows each epoch by."""
    state_at: Stack
    """The `state_dict` methods that the user wrote."""
    is_told_epoch: bool
    """Whether we call `set_epoch`, as the program would have to."""
    shuffle_buffer: int = 0
    """How many samples the shuffle buffers of one reader can hold."""


@dataclass
class Resumed(Event):
    """A fresh loader was handed a state."""

    checkpoint: Checkpoint
    epoch: int
    """Of the checkpoint, from 0."""
    batch: int
    """How many batches of that epoch had been delivered."""
    passes: list[int] = field(default_factory=list)
    error: ErrorText | None = None
    pickles: bool = True
    is_last_batch_state: bool = False
    """The state after the loop equals the one at the last batch, so it does not claim that the epoch is over."""


@dataclass
class NotResumable(Event):
    """`state_dict` raised."""

    reason: str
