"""What the tracer saw the code do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..origins import ErrorText, Frame, Stack
from .base import Event


@dataclass
class LineRan(Event):
    """A line of the user's ran for the first time. It is written at once, since the process may die on it."""

    path: str
    line: int


class FunctionLines(NamedTuple):
    path: str
    counts: list[tuple[int, int]]
    unseen: list[int]
    """Lines that may have run while the function was not followed."""


@dataclass
class LineCounts(Event):
    """How often the user's lines ran, up to the tracer's cap."""

    functions: list[FunctionLines]


@dataclass
class ErrorHandled(Event):
    """An error was caught, and went no further."""

    path: str
    lines: list[int]
    stack: Stack
    raised: Stack
    bases: list[str]
    """Its class first."""
    message: str
    loading: bool
    inert_callback: bool = False
    """The handler passed it to a function that can do nothing with it."""
    index: int | None = None
    file: str = ""
    """The one that was opened last for this sample."""


@dataclass
class FutureDropped(Event):
    """A future failed, and its error was never raised or used."""

    error: ErrorText
    passed_over: Stack


@dataclass
class StopInGetitem(Event):
    """`StopIteration` came out of a `__getitem__`."""

    stack: Stack


@dataclass
class NonFinite(Event):
    """A field of `count` batches held NaN or infinity."""

    field: str
    what: str
    spoils_loss: bool | None = None
    """Whether the loss that followed was not finite either. None if no backward pass followed."""


@dataclass
class ThreadDied(Event):
    """An error ended a thread."""

    error: ErrorText


@dataclass
class Exiting(Event):
    """A line that ends the process is about to run."""

    stack: Stack


@dataclass
class ThreadWrote(Event):
    """A thread other than the main one wrote something that the whole process shares."""

    what: Literal["identity", "seed"]
    thread: str
    round: int
    stack: Stack


class Patch(NamedTuple):
    name: str
    writers: Stack
    written: Frame | None
    value: str
    added: bool


@dataclass
class PatchesCompared(Event):
    """What differs in torch from its import."""

    moment: str
    patches: list[Patch]


class Setter(NamedTuple):
    stack: Stack
    library: str
    by_loader: bool
    on_import: bool


@dataclass
class SettingChanged(Event):
    """A setting of the whole process differs from its start."""

    name: str
    before: str
    after: str
    setters: list[Setter]
    moment: str
