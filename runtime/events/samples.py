"""Which sample went where, and what a DataLoader's settings promise."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ..origins import Frame, Stack
from .base import Event


class Source(str, enum.Enum):
    """Where rows were seen. The first two are the run itself, and the others are read apart from it."""

    LOOP = "loop"
    """What the consumer received. `Samples.number` counts its passes over the loader."""
    FETCH = "fetch"
    """What one reader of a DataLoader fetched, before collation."""
    SAMPLER = "sampler"
    """The keys of a whole epoch, with nothing loaded. Number 1 is the next epoch."""
    SUBSET = "subset"
    """The indices that a `Subset`, or a sampler's own list, limits the loader to."""
    SHARDS = "shards"
    """The list of files that a stream's reader goes through. Number 1 is that of a single reader."""
    ONE_READER = "one-reader"
    """The dataset, read by a single reader. Number 1 is a second read, with other random numbers."""
    FIXED_SEED = "fixed-seed"
    """Each reader's share, with the same random numbers for every sample. Number 1 is that of a single reader."""
    FIXED_INDICES = "fixed-indices"
    """A few indices with a fixed seed. Number 1 reads them again, and number 2 with another seed."""
    OTHER_INDICES = "other-indices"
    """What two workers get with a fixed seed for a few indices, which differ between them."""
    SURVEY = "survey"
    """The dataset's samples with their origins. Number 1 holds origins alone, often of many more samples."""
    TWO_WORKERS = "two-workers"
    """The start of what two workers would read, for a stream that has fewer."""


class Kind(str, enum.Enum):
    INDEX = "index"
    TUPLE = "tuple"
    RECORD = "record"
    TEXT = "text"
    ARRAY = "array"
    NUMBER = "number"
    SPANS = "spans"


class Column(NamedTuple):
    """One field of the rows, their keys, or their token spans."""

    name: str
    kind: Kind
    values: bytes
    """Unsigned integers of `item_bytes` each: indices as they are, and digests of anything else."""
    width: int = 0
    """The bytes in a row's field, or the tokens in a span."""
    is_padded: bool = False
    """Its shape changes from batch to batch, so a row depends on the others in its batch."""
    counts: list[int] | None = None
    """How many values each batch has, where that is not one for each row."""
    one_in: int = 1
    """Only this share of the values was kept, by `spans.is_kept`."""
    item_bytes: int = 8


class Delivery(NamedTuple):
    """Names the fetch that a DataLoader's batch came from."""

    data_loader: str
    iteration: int
    worker: int | None
    ordinal: int


@dataclass
class Samples(Event):
    """Some batches of one reader, in their order. This is the one kind of event that the ledger reads."""

    source: Source
    number: int = 0
    sizes: list[int] = field(default_factory=list)
    """The rows in each batch."""
    columns: list[Column] = field(default_factory=list)
    deliveries: list[list[Delivery]] = field(default_factory=list)
    """For the loop: what inner DataLoaders delivered while it waited for each batch."""
    labels: list[tuple[int, str]] = field(default_factory=list)
    """What to call a row in a report, by its position in the reader's epoch."""
    ended: bool = False
    is_cut_off: bool = False
    """Some of these batches were only counted."""


class Loop(NamedTuple):
    """How the consumer's code goes through a loader."""

    is_repeated: bool = False
    """It lies inside another loop."""
    runs_to_end: bool = False
    """It is a `for` loop of the user's with no way out."""
    epochs: int | None = None
    """How often the script will go through it, where its loops show that."""


class SamplerFacts(NamedTuple):
    chain: list[str]
    """The classes of the sampler and of those inside it, with their bases."""
    length_at: Frame | None = None
    """The `__len__` that the loader's length comes from, if the user wrote it."""
    replicas: int | None = None
    rank: int | None = None
    seed: int | None = None
    repeats_on_purpose: bool = False
    """As repeated augmentation does."""
    with_replacement: bool = False
    """A setting of the sampler or of the stream says so."""
    may_draw: bool = False
    """Its code draws indices or repeats them, so repeats may be its design."""
    covers_dataset: bool = False
    """It is torch's own `DistributedSampler`, whose ranks together get every index."""
    shuffles: bool = False
    """It is one of torch's, and is set to shuffle."""
    starts_midway: bool = False
    """A resume makes it skip the start of this epoch."""
    shuffle_buffer: int = 0
    """How many samples wait in the shuffle buffers of one reader of a stream."""


@dataclass
class IterationStarted(Event):
    """A DataLoader begins an epoch. Only its first few are written."""

    made: Stack
    workers: int
    is_stream: bool
    persistent: bool
    prefetch_factor: int | None
    pin_memory: bool
    has_init_fn: bool
    is_forked: bool
    """By an explicit context."""
    size: int | None
    """Of a map-style dataset."""
    sampler: SamplerFacts
    loop: Loop = Loop()  # noqa: RUF009
    whole_size: int | None = None
    """Of the dataset beneath any `Subset`."""
    dataset_id: int = 0
    is_dealt_to_ranks: bool = False
    """A wrapper of the stream gives each rank its share, so the stream itself is what all of them are owed."""


@dataclass
class IterationDropped(Event):
    """A DataLoader's iterator was never asked for a batch, and another has taken its place."""


@dataclass
class EmptyEpochs(Event):
    """A DataLoader ended with no batch."""

    made: Stack
    why: str


@dataclass
class ReaderStarted(Event):
    """A worker, or a loader without workers, begins to fetch under the probes."""


@dataclass
class IdentityAsked(Event):
    """A worker's code asked which worker it is."""

    stack: Stack


@dataclass
class EndlessLoop(Event):
    """A stream is suspended in a loop that has no way out."""


@dataclass
class Shuffled(Event):
    """A line of a sampler or of a stream shuffled something, `count` times."""

    stack: Stack
    size: int | None = None
    """How many items, where the line shows that."""


@dataclass
class EpochTold(Event):
    """What a factory's loader offers for telling it the epoch."""

    has_other_means: bool
    """Such as an attribute or another method, which we cannot know how to use."""


@dataclass
class RanksGrouped(Event):
    """The program has put these ranks into one group."""

    ranks: list[int]
    share_batches: bool
    """True for tensor, context and pipeline parallelism, and False for data parallelism."""


@dataclass
class UnevenAllowed(Event):
    """The script uses `Join`, which lets ranks run out at different times."""
