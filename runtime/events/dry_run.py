"""What a throwaway fork learnt by asking the sampler and the dataset, beside the samples that it read."""

from __future__ import annotations

from dataclasses import dataclass

from ..origins import Stack
from ..plan import Task
from .base import Event


@dataclass
class DryRunEnded(Event):
    """One task of the dry run has ended."""

    task: Task
    failure: str = ""
    """What the user's code raised, or that it took too long. A fault of ours is an `OwnFault`."""


@dataclass
class StoredSampleChanged(Event):
    """Each fetch of one index changed what the dataset stores, and gave another sample."""

    holder: str
    index: int
    lines: Stack
