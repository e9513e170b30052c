"""The part of the model that says what a loader feeds the model."""

from __future__ import annotations

from dataclasses import dataclass, field

FILE_ORIGIN = "file contents"
"""The name of the digest of the files that the samples are read from."""


@dataclass
class Histogram:
    low: float
    high: float
    shares: list[float]


@dataclass
class Lengths:
    """Of rows of tokens without their padding, or of texts in characters."""

    min: int
    median: int
    max: int
    padding: float | None = None
    """The share of all positions."""
    at_limit: float | None = None
    """The share of the rows that are as long as the longest."""


@dataclass
class Field:
    name: str
    form: str
    dtype: str
    shape: list[int | None]
    """Of a row, with None where that varies."""
    rows: int
    """How many were looked at."""
    min: float | None = None
    max: float | None = None
    mean: list[float] = field(default_factory=list)
    """For each channel of an image, and so is `std`."""
    std: list[float] = field(default_factory=list)
    classes: dict[str, float] = field(default_factory=dict)
    """The shares of the commonest."""
    class_count: int | None = None
    lengths: Lengths | None = None
    targets: float | None = None
    """The share of the tokens that are targets."""
    empty_rows: float | None = None
    """The share of the rows that have none."""
    histogram: Histogram | None = None
    """Of the lengths where there are any, and otherwise of the values."""


@dataclass
class SourceShare:
    name: str
    share: float


@dataclass
class Piece:
    text: str
    is_target: bool = False


@dataclass
class ShownField:
    name: str
    pieces: list[Piece] = field(default_factory=list)
    jpeg: bytes = b""
    """An image, with its mask and its boxes drawn on it."""


@dataclass
class ShownSample:
    fields: list[ShownField]
    name: str = ""


@dataclass
class Preview:
    """Only with `--show-samples`."""

    batch: list[ShownSample] = field(default_factory=list)
    is_models: bool = False
    """The batch is as the model was given it, and not only as the loop received it."""
    leaked: list[tuple[ShownSample, ShownSample]] = field(default_factory=list)
    """Each is a sample of this loader, and the one of training that it equals."""

    @property
    def has_targets(self) -> bool:
        return any(piece.is_target for sample in self.batch for shown in sample.fields for piece in shown.pieces)


@dataclass
class FieldDigest:
    """Digests of many rows together, from which no single value can be read."""

    name: str
    is_origin: bool = False
    """It is no field, but what the samples are made from."""
    total: str = ""
    """Of all samples in any order, where all were read."""
    starts: list[str] = field(default_factory=list)
    """Of the first 8, 16, 32 and so on, in an order that depends only on the indices. With no `sketch`, from 64 on."""
    sketch: list[int] = field(default_factory=list)
    """Parts of the lowest digests of a field that tells samples apart. They show how much two sets have in common."""
    order: list[str] = field(default_factory=list)
    """The same as the loop received them, where augmentation leaves the field alone."""


@dataclass
class Feed:
    """A bounded digest of what a loader delivers, for `report --compare`."""

    samples: int | None = None
    """How many it draws from."""
    in_epoch: int | None = None
    """How many of them an epoch has."""
    compared: int = 0
    """How many the digests are of."""
    batch_size: int | None = None
    indices: str = ""
    """A digest of those that it draws from."""
    index_order: list[str] = field(default_factory=list)
    fields: list[FieldDigest] = field(default_factory=list)
    rows: FieldDigest | None = None
    """Of all fields together."""
    batches: dict[str, list[str]] = field(default_factory=dict)
    """By field, a digest of each of the first batches that the loop received."""
    fixed_batches: dict[str, list[str]] = field(default_factory=dict)
    """The same for a few batches of fixed indices, made with fixed seeds."""
    reshuffles: bool | None = None
    """Its second epoch has another order than its first."""
    is_fair_sample: bool = False
    """The figures of its fields stand for all its samples, in whatever order they come."""
    chance_in_data: str = ""
    """Why another run of the same code may have other samples, if it may. So for their order and their augmentation."""
    chance_in_order: str = ""
    chance_in_draws: str = ""


@dataclass
class DataChange:
    """Of one loader, between two reports."""

    loader: str
    verdict: str
    """`same`, `changed` or `undecided`."""
    kinds: list[str] = field(default_factory=list)
    """Of `samples`, `order` and `contents`."""
    details: list[str] = field(default_factory=list)
