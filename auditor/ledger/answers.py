"""The three answers of a comparison. None of them can be mistaken for another."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReaderCount:
    rank: int
    worker: int | None
    batches: int
    rows: int
    distinct: int | None


@dataclass(frozen=True)
class Row:
    at: tuple[int, int | None, int]
    """Its rank, its worker, and its place in that reader's read."""
    name: str


@dataclass(frozen=True)
class Counts:
    """In rows. A figure that could not be told is None."""

    method: str
    delivered: int
    is_whole: bool
    distinct: int | None = None
    repeated: int | None = None
    """Beyond the `natural` repeats, which the reference has too."""
    natural: int = 0
    expected: int | None = None
    missing: int | None = None
    is_estimate: bool = False
    is_lower_bound: bool = False
    """Augmentation hides some of the repeats."""
    is_first_pass: bool = False
    """Of a stream that has no end."""
    is_by_keys: bool = False
    has_gaps: bool = False
    """Some rows lacked what was compared, and are left out."""
    is_read_apart: bool = False
    """They are of a read with a fixed seed, which stands in for the run's own."""
    is_random_subset: bool = False
    """Other samples are drawn in each epoch, so none is owed in this one."""
    may_be_variants: bool = False
    """What was taken for such draws may be augmentations of samples that come in turn."""
    unit: str = "sample"
    readers: list[ReaderCount] = field(default_factory=list)
    repeated_examples: list[str] = field(default_factory=list)
    missing_examples: list[str] = field(default_factory=list)
    pairs: list[tuple[Row, Row]] = field(default_factory=list)
    """Some rows that two splits share."""


class Pattern(enum.Enum):
    """How two selections differ."""

    IN_STEP = enum.auto()
    """Readers get the same rows in the same order."""
    ALL_READ_EVERYTHING = enum.auto()
    READERS_OVERLAP = enum.auto()
    READER_REPEATS = enum.auto()
    """A reader repeats itself, where the reference does not."""
    COPIES_IN_A_BATCH = enum.auto()
    BATCHES_OVERLAP = enum.auto()
    UNIFORM_COPIES = enum.auto()
    MISSING = enum.auto()
    UNREACHABLE = enum.auto()
    """The same samples are missing in every epoch."""
    EARLIER_ORDER = enum.auto()
    """An epoch has the order of one before it."""
    OTHER_SAMPLES = enum.auto()
    MOVED = enum.auto()
    SHARED = enum.auto()

    @property
    def is_between_readers(self) -> bool:
        return self in (Pattern.IN_STEP, Pattern.ALL_READ_EVERYTHING, Pattern.READERS_OVERLAP)


@dataclass(frozen=True)
class Same:
    counts: Counts


@dataclass(frozen=True)
class Different:
    counts: Counts
    pattern: Pattern


@dataclass(frozen=True)
class Unknown:
    why: str
    counts: Counts | None = None
    needs_longer_read: bool = False
    lacks_identity: bool = False


Answer = Same | Different | Unknown


def is_blurred(answer: Answer) -> bool:
    """Whether a read with no augmentation could say more."""
    if isinstance(answer, Unknown):
        return answer.lacks_identity
    return answer.counts.is_lower_bound or answer.counts.may_be_variants


def best_evidence(answers: Iterable[Answer]) -> Answer:
    """Of answers to one question by different evidence: any difference stands, and any that decides is enough."""
    return min(answers, key=lambda answer: ((Different, Same, Unknown).index(type(answer)), is_blurred(answer)))


def weakest(answers: Iterable[Answer]) -> Answer:
    """Of answers to the parts of a question: any difference stands, and all must be decided."""
    return min(answers, key=lambda answer: (Different, Unknown, Same).index(type(answer)))
