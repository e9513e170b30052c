"""Where the time goes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..origins import Frame
from .base import Event


class Step(NamedTuple):
    """From one request for data to the first request after the work on it. Times are in seconds."""

    seconds: float
    wait: float
    batches: int = 1


@dataclass
class Window(Event):
    """A stretch of steps on real batches, or on replayed ones. The two take turns."""

    mode: Literal["log", "replay"]
    cycle: int
    batches: int
    steps: list[Step]
    """In steady state."""
    early_steps: list[Step]
    cpu: float = 0.0
    """The process's CPU time for each second."""
    starved: float = 0.0
    """The share of the time in which the consumer was ready to run, and had no core."""
    batch_size: int | None = None
    uses_gpu: bool = False
    batch_bytes: int = 0
    arrives_on_gpu: bool = False
    """The loader's batches are on a GPU already."""
    all_waits: float = 0.0
    """The seconds spent in `next()`, also for batches that are in no step."""
    backlogs: list[float] = field(default_factory=list)
    """For each epoch that ran out, the seconds of work that were still queued on the devices."""
    batch_tensors: int | None = None
    """The most that a batch held."""


@dataclass
class TimingRestarted(Event):
    """Training began only now, so the earlier windows timed no steps."""


@dataclass
class ReplayImpossible(Event):
    """A batch cannot be copied, or the step failed on a copy."""

    reason: str


@dataclass
class FirstBatch(Event):
    """The time from the start of an epoch to its first batch."""

    seconds: float
    traced: bool


class Spot(NamedTuple):
    at: Frame
    beneath: str
    on_cpu: bool
    late: bool
    """The profiler was kept waiting by native code that held the GIL. That code may be a line or two earlier."""


class PipelineStage(NamedTuple):
    name: str
    pipeline: tuple[str, ...] = ()
    """The names in the list of callables that it is a step of."""
    position: int = 0
    defined: Frame | None = None
    is_deterministic: bool = False
    """Neither its code nor that of a step before it can draw a random number."""


class StageTime(NamedTuple):
    stage: PipelineStage
    on_cpu: bool
    ticks: int
    seconds: float
    around: tuple[PipelineStage, ...] = ()
    """The steps that it runs inside, outermost first."""


@dataclass
class ProfileTicks(Event):
    """Seconds of loading, by the line and by the stage that they were spent in."""

    spots: list[tuple[Spot, float]]
    stages: list[StageTime]
    samples: int
    """How many a DataLoader fetched meanwhile."""
    in_helper: bool
    """In a child process that is not a DataLoader's worker."""


@dataclass
class SlowLine(Event):
    """A line of the user's that took long, as the tracer timed it."""

    at: Frame
    cpu: float
    followers: list[int]
    """The lines at which the profiler may see its time."""
