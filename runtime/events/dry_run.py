"""What a throwaway fork learnt by asking the sampler and the dataset."""

from __future__ import annotations

from dataclasses import dataclass

from ..origins import Stack
from .base import Event
from .samples import Sample


@dataclass
class DryRunEnded(Event):
    """One task of the survey has ended."""

    task: str
    failure: str = ""


@dataclass
class SamplerAsked(Event):
    """All the indices of an epoch, with no sample loaded."""

    batches: int
    samples: int
    widest_batch: int
    complete: bool
    endless: bool
    size: int
    """Of the dataset that the indices point into, beneath any `Subset`."""
    seen: str
    """A hexadecimal bit set over `watched_indices(size)`."""
    watched_samples: int
    """How many of the samples lay at those indices."""


@dataclass
class DatasetFingerprint(Event):
    """Tells whether an index means the same sample in another process. A digest is empty if it is not stable."""

    whole: str
    strings: str
    stored: str
    follows_index: bool
    """False where the sample is a random draw whatever the index."""
    is_live: bool = False
    """Taken by one of the run's own readers."""


@dataclass
class SamplesRead(Event):
    """Part of an epoch, read apart from the run."""

    samples: list[Sample]
    pinned: bool
    """The random generators were pinned for each sample, which takes augmentation out."""
    exhausted: bool


@dataclass
class StoredSampleChanged(Event):
    """Each fetch of one index changed what the dataset stores, and gave another sample."""

    holder: str
    index: int
    lines: Stack
