"""The dimensions of a generated pipeline."""

import dataclasses

SIZED_SOURCES = ("map", "folder")
MAP_SOURCES = (*SIZED_SOURCES, "unsized", "keyed")
DATASET_STREAMS = ("stream", "shards")
BARE_SOURCES = ("iterable", "generator")

WIDTH = 64
"""Tokens in a packed row."""


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """One loader. The templates turn these fields into code."""

    seed: int
    number: int
    fault: str
    """The name of the planted fault. It is empty in a healthy pipeline."""

    source: str
    """Map-style: `map` in memory, `folder` with a file for each record, `unsized` with no `__len__`, or `keyed` by
    tuples. An `IterableDataset`: `stream` or `shards`. With no `DataLoader`: `iterable` or a one-shot `generator`."""
    records: int
    files: int
    endless: bool
    filtered: bool
    """The records of one label are left out on purpose, by a `Subset` or by the stream."""

    sample: str
    augmentation: str
    natural_duplicates: bool
    boilerplate: bool
    packed: bool

    shuffle: str
    """`seeded` by the epoch before the split, `unseeded` after it, by `torch`'s own samplers, in a `buffer`, drawn
    with `replacement`, or `none`."""
    counts_epochs: bool
    """The stream has no `set_epoch`, and counts the calls of its `__iter__`."""
    split: str
    """Readers get `strided` items or `blocks` of them, or each rank holds a `dataset` of its own."""

    batch: int
    batching: str
    """Who makes the batches: the `loader`, a batch `sampler`, or the `stream` itself."""
    collate: str
    drop_last: bool

    ranks: int
    rank_from: str
    workers: int
    persistent_workers: bool
    wrapper: str
    state: str
    """A resume skips `batches` or `documents`, or is left to `torchdata` or to the loader's `iterator`. With `none`,
    the loader has no state."""

    @property
    def name(self):
        return f"{self.seed}-{self.number}"

    @property
    def is_map_style(self):
        return self.source in MAP_SOURCES

    @property
    def is_sized(self):
        return self.source in SIZED_SOURCES

    @property
    def is_bare(self):
        return self.source in BARE_SOURCES

    @property
    def splits_by_worker(self):
        return self.source in DATASET_STREAMS and self.workers > 1

    @property
    def readers(self):
        """How many processes take a share of the records by themselves."""
        if self.splits_by_worker:
            return self.ranks * self.workers
        return self.ranks

    @property
    def shuffles_by_epoch(self):
        """Whether the order is a function of the epoch's number."""
        if self.shuffle == "replacement":
            return not self.is_map_style
        if self.shuffle == "torch":
            return self.uses_distributed_sampler
        return self.shuffle in ("seeded", "buffer")

    @property
    def uses_distributed_sampler(self):
        shares_the_dataset = self.split != "dataset" and self.fault != "ranks-not-split"
        return self.shuffle == "torch" and self.ranks > 1 and shares_the_dataset

    @property
    def order_is_left_to_chance(self):
        if self.fault == "seed-by-worker":
            return True
        return self.shuffle != "none" and not self.shuffles_by_epoch

    def describe(self):
        """The fields on one line, without those that are off."""
        words = [self.fault or "healthy"]
        for field, value in dataclasses.asdict(self).items():
            if field in ("seed", "number", "fault") or value in (False, "none"):
                continue
            if value is True:
                words.append(field)
            else:
                words.append(f"{field}={value}")
        return " ".join(words)
