"""Cutting a loader, and resuming it from its state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..origins import ErrorText, Stack
from .base import Event
from .samples import Sample


class Drawn(NamedTuple):
    batches: list[list[Sample]]
    complete: bool


@dataclass
class Uninterrupted(Event):
    """A fresh loader's first epochs. The first such run gives the states; a second shows what is left to chance."""

    epochs: list[Drawn]
    state_at: Stack
    """The `state_dict` methods that the user wrote."""
    has_set_epoch: bool


@dataclass
class Resumed(Event):
    """What a fresh loader gave after it was handed a state."""

    cut: str
    epoch: int
    """Of the cut, from 0."""
    batch: int
    """How many batches of that epoch had been delivered."""
    epochs: list[Drawn]
    error: ErrorText | None = None
    pickles: bool = True


@dataclass
class NotResumable(Event):
    """`state_dict` raised."""

    reason: str
