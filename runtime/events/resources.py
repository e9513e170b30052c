"""What the processes hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..origins import Stack
from .base import Event


class Group(NamedTuple):
    """The streams, threads or processes of one kind that one line made."""

    kind: str
    stack: Stack
    size: int
    example: str
    distinct: int = 0
    from_factory: bool = False
    """They were opened while the factory ran, so each call of it may add its own."""


class Container(NamedTuple):
    path: str
    type: str
    size: int
    bounded: bool
    is_users: bool
    lines: Stack


@dataclass
class ResourceSnapshot(Event):
    """What one process holds, within an epoch or after a scenario."""

    moment: str
    tick: int = 0
    round: int = 0
    """Which of a factory's passes."""
    descriptors: int | None = None
    streams: list[Group] = field(default_factory=list)
    threads: list[Group] = field(default_factory=list)
    processes: list[Group] = field(default_factory=list)
    private_mb: float | None = None
    dirty_mb: float | None = None
    grown: list[Container] | None = None
    large: list[Container] = field(default_factory=list)


@dataclass
class LeftToCollector(Event):
    """The garbage collector closed a file."""

    stack: Stack
    loading: bool


@dataclass
class OffsetMoved(Event):
    """A worker read through a file that it inherited."""

    holder: str
    file: str
    offsets: int
    stack: Stack


@dataclass
class DrainedStreamRead(Event):
    """A stream was read after another reader had used it up."""

    stack: Stack
    forks: Stack


@dataclass
class HelperStarted(Event):
    """The loader started a thread or a process."""

    is_process: bool


@dataclass
class ThreadsLeftBehind(Event):
    """The parent had these threads when it forked, and this process has not."""

    started: list[Stack]
    native: int = 0
    """How many were a native library's."""


@dataclass
class NativeThreads(Event):
    """How many threads of native libraries work beside a worker's own."""

    busy: int


@dataclass
class OversizedView(Event):
    """A worker's batch holds a view of a far larger storage. Sizes are in bytes."""

    size: int
    used: int
    made_by: Stack


@dataclass
class Unpicklable(Event):
    """Part of what a spawned worker is sent cannot be pickled, or cannot be loaded again."""

    holder: str
    error: str
    dill: str
    lines: Stack
    is_users: bool
    loads: bool = False
    """It pickles, and fails when it is loaded."""
