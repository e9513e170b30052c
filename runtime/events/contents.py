"""What the batches hold, what the loss is given, and what a survey of the dataset has found."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ..origins import Frame, Stack
from .base import Event


class Form(str, enum.Enum):
    """What a field is, by its type, shape and values."""

    IMAGE = "image"
    MASK = "mask"
    """A class or a flag for each pixel, or for each token."""
    TOKENS = "tokens"
    TARGETS = "targets"
    """Tokens of which some are marked to be ignored."""
    INTEGER = "integer"
    NUMBER = "number"
    ARRAY = "array"
    TEXT = "text"
    PATH = "path"
    OTHER = "other"


class FieldSummary(NamedTuple):
    """One field of one batch. The figures are of an even sample of its values, without NaN and infinity."""

    name: str
    form: Form
    dtype: str
    shape: list[int]
    """Of a row, with -1 where the rows differ."""
    digest: str = ""
    low: float | None = None
    high: float | None = None
    means: list[float] = []  # noqa: RUF012
    """One for each channel of an image, and otherwise a single one. So are `variances`."""
    variances: list[float] = []  # noqa: RUF012
    row_means: list[list[float]] = []  # noqa: RUF012
    """By channel, for the first rows of an image."""
    classes: list[tuple[str, int]] = []  # noqa: RUF012
    """How often each value comes. Text is given by its digest, unless samples are shown."""
    lengths: list[int] = []  # noqa: RUF012
    """Of each row of tokens without its padding, or of each text."""
    excerpt: bytes = b""
    """For the first batches: `excerpt_width` values of each of some rows, as float32."""
    excerpt_width: int = 0
    slides: bool = False
    """Its second row is its first moved on, as a window over a series is."""


@dataclass
class BatchSeen(Event):
    """A batch as the loop received it."""

    rows: int
    fields: list[FieldSummary]


@dataclass
class ModelFed(Event):
    """The arguments of the first call of a model after a batch."""

    model: str
    rows: int
    fields: list[FieldSummary]


class TargetCounts(NamedTuple):
    """Of the targets of one batch."""

    rows: int
    empty_rows: int
    positions: int
    """Without padding, where that shows."""
    targets: int
    runs: int = 0
    """Stretches of targets within the rows."""
    padding: int = 0
    """The targets that lie in padding."""
    matches: tuple[int, int, int] = (0, 0, 0)
    """The targets that equal the input at their own position, at the next, and at the one after."""
    compared: tuple[int, int, int] = (0, 0, 0)
    followers: list[tuple[int, int]] = []  # noqa: RUF012
    """The tokens that come right after a stretch of targets, and are no padding, with their counts."""
    last_targets: list[tuple[int, int]] = []  # noqa: RUF012
    """The tokens that those stretches end in."""
    ends: int = 0
    """How many stretches have such a follower."""
    targeted: list[int] = []  # noqa: RUF012
    """The followers that are a target somewhere."""
    pad_token: int | None = None


@dataclass
class LossHidden(Event):
    """A loss was given targets that cannot be read, as while it is being compiled."""


@dataclass
class TargetsSeen(Event):
    """What a loss was given. With no `stack`, no loss was seen, and these are `labels` that ignore -100."""

    counts: TargetCounts
    stack: Stack = ()
    are_tokens: bool = False
    """Each row is a sequence, and the model embeds tokens."""
    field: str = ""
    """The field of the batch that holds just these targets."""
    is_causal: bool | None = None
    """Whether no output depends on a later token. It is tested only where the targets equal the inputs."""


class Excerpt(NamedTuple):
    """One field of one row, to be shown."""

    name: str
    form: Form
    shape: list[int] = []  # noqa: RUF012
    values: bytes = b""
    """As float32. An image has its channels last."""
    size: list[int] = []  # noqa: RUF012
    """The height and width of an image before it was made smaller."""
    pieces: list[tuple[str, bool]] = []  # noqa: RUF012
    """Text, each piece with whether it is a target."""


@dataclass
class BatchShown(Event):
    rows: list[list[Excerpt]]
    is_models: bool = False
    """It is what the model was given, and not only what the loop received."""


@dataclass
class RowShown(Event):
    """A row of the survey, by its place there."""

    row: int
    fields: list[Excerpt]


class ClassNames(NamedTuple):
    holder: str
    """The attribute that numbers them, or nothing where folders and labels show it."""
    numbers: dict[str, int]
    rows: dict[str, int] = {}  # noqa: RUF012


@dataclass
class DatasetDescribed(Event):
    """A DataLoader begins its first epoch."""

    made: Stack
    """Where its dataset was made."""
    collator: Frame | None
    parts: list[tuple[str, int]]
    """The name and the size of each dataset in a `ConcatDataset`."""
    class_names: list[ClassNames]
    end_token: int | None
    kind: str
    """The class of the dataset beneath any `Subset`."""
    length: int | None
    """What its dataset says, also for a stream."""


@dataclass
class ChanceSeen(Event):
    """What in a loader another run would not repeat. Each reason is empty where there is none."""

    in_data: str = ""
    in_order: str = ""
    in_draws: str = ""
    """In any random numbers that the loader or the step may use."""


@dataclass
class SourceUsed(Event):
    """A stream has taken `count` items from one of several files or datasets."""

    name: str
    group: str
    """The code that yields them. Sources of one group are alternatives."""


@dataclass
class Surveyed(Event):
    """A survey begins. Its rows follow as `Samples`."""

    size: int | None
    """How many samples the loader draws from."""
    is_shuffled: bool
    dataset: list[str] = field(default_factory=list)
    """If any one of these digests agrees between two loaders, an index means the same sample in both."""
    whole_origins: list[str] = field(default_factory=list)
    """The origins of which a sample uses all. Others may be a series, of which each split has its own stretch."""
    varying: list[str] = field(default_factory=list)
    """The fields that another seed changes."""
    unpinned: list[str] = field(default_factory=list)
    """Those that differ even under one seed."""
    has_pictures: bool = False
    indices: str = ""
    """A digest of those that the loader draws from, where any run reads the same ones in the same order."""


@dataclass
class FoldersSeen(Event):
    """The label that the samples of each folder have."""

    names: ClassNames


class TrialField(NamedTuple):
    name: str
    form: Form
    dtype: str
    digests: list[str]
    """One for each batch, with a fixed seed. There are none where even that does not fix it."""
    changed_rows: int


@dataclass
class Tried(Event):
    """A few batches were made again and again, from other seeds."""

    rows: int
    fields: list[TrialField]
    draws: list[Stack]
    """Where random numbers were drawn."""
    lines: list[Frame]
    """The user's lines that ran, in their order."""
