"""What a comparison is told beside its two selections."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from loadaudit.auditor.ledger.table import Selection


class Aspect(enum.Enum):
    REPEATS = enum.auto()
    """Does a sample come more often than is due?"""
    LOSSES = enum.auto()
    """Does a sample that is due never come?"""
    SAMPLES = enum.auto()
    """Are they the same samples, in any order?"""
    ORDER = enum.auto()
    """Do they begin with the same samples in the same order?"""
    CONTINUATION = enum.auto()
    """Does a read go on where another was stopped, as far as both were read?"""
    REPLAY = enum.auto()
    """Does it keep clear of what came before the stop, as well as the other does?"""
    SHARED = enum.auto()
    """Does it keep clear of the other altogether, as evaluation should of training?"""


@dataclass(frozen=True)
class Splits:
    """What is known of the columns of two splits."""

    varying: frozenset[str] = frozenset()
    """Those that augmentation changes."""
    whole_origins: frozenset[str] = frozenset()
    """The origins of which an evaluation sample uses all."""
    bits: Mapping[str, float] = field(default_factory=dict)
    """The information in a row's field."""
    has_pictures: bool = False
    token_bits: float = 0
    """The information in one token, where whole rows of tokens are learned. Otherwise spans show nothing."""
    coverage: float = 1
    """The share of the training data that is compared."""
    is_drawn: bool = False
    """Training draws its rows at random, with replacement."""


@dataclass(frozen=True)
class Terms:
    slack: int = 0
    """The rows by which they may differ, as through padding."""
    controls: tuple[tuple[Selection, Selection], ...] = ()
    """Pairs of independent reads of the same data. What comes again in them is not augmented."""
    second_due: Selection | None = None
    """Another read of what is due, which shows what is left to chance."""
    earlier: Selection | None = None
    """After a resume: what came before the checkpoint."""
    between_ranks: bool = False
    """The readers to compare are the ranks, and not their workers."""
    with_replacement: bool = False
    """The readers are known to draw with replacement."""
    may_repeat: bool = False
    """A reader's own repeats may be its design."""
    is_endless: bool = False
    splits: Splits = Splits()
    hidden_readers: int = 0
    """Threads or processes that make the rows, where it cannot be seen which made which."""
