"""Count what a pipeline delivers, without loadaudit.

The factory is run unchanged on other data, in which every value of a record is the record's id. No augmentation hides
that, and a packed row shows how many tokens it has of each document. loadaudit never sees this data.
"""

import collections
import contextlib
import dataclasses
import importlib.util
import itertools
import logging
import os
import pickle
import random
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from tests.pipelines.pipeline import WIDTH
from tests.pipelines.writing import FIRST_VALUE, make_records, write

EPOCHS = 3


@dataclasses.dataclass(frozen=True)
class Account:
    """One epoch of all ranks, or the first pass of an endless stream. Packed tokens are counted as rows."""

    delivered: int
    distinct: int
    repeated: int
    missing: int


@dataclasses.dataclass(frozen=True)
class Count:
    accounts: list
    """One for each epoch."""
    accounts_by_contents: list
    """The same, where a natural duplicate is taken for its original."""
    order_changes: bool
    resumes_exactly: bool | None
    """None where the loader has no state."""


def count(pipeline):
    """Run every rank of the pipeline through three epochs, and rank 0 through its resumes."""
    records = make_records(pipeline)
    with_ids = []
    for index, record in enumerate(records):
        with_ids.append(dataclasses.replace(record, values=[FIRST_VALUE + index] * len(record.values)))

    epochs = [[] for _ in range(EPOCHS)]
    resumes_exactly = None
    with tempfile.TemporaryDirectory() as folder:
        factory = write(pipeline, with_ids, Path(folder))
        for rank in range(pipeline.ranks):
            with _as_rank(pipeline, rank), _imported(factory) as module:
                reader = _Reader(pipeline, module.make_loader, records)
                loader = reader.make_loader()
                for number, rows in enumerate(epochs):
                    if pipeline.source == "generator":
                        loader = reader.make_loader()
                    rows.extend(reader.read(loader, number))
                if rank == 0 and pipeline.state != "none":
                    resumes_exactly = _resumes_exactly(reader)

    first_with_contents = {}
    originals = [first_with_contents.setdefault(tuple(record.values), index) for index, record in enumerate(records)]
    return Count(
        accounts=[_account(pipeline, records, rows, range(len(records))) for rows in epochs],
        accounts_by_contents=[_account(pipeline, records, rows, originals) for rows in epochs],
        order_changes=any(rows != epochs[0] for rows in epochs),
        resumes_exactly=resumes_exactly,
    )


@contextlib.contextmanager
def _imported(factory):
    """Workers pickle the factory's classes by the name of their module, and hang if it has none."""
    spec = importlib.util.spec_from_file_location("counted_factory", factory)
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
        yield module
    finally:
        del sys.modules[spec.name]


@contextlib.contextmanager
def _as_rank(pipeline, rank):
    """Make this process look like one rank, with random numbers of its own, and quiet the libraries' advice."""
    group = {"is_initialized": lambda: True, "get_rank": lambda: rank, "get_world_size": lambda: pipeline.ranks}
    python_state, numpy_state, threads = random.getstate(), np.random.get_state(), torch.get_num_threads()
    with (
        mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE=str(pipeline.ranks)),
        mock.patch.multiple(torch.distributed, **group),
        mock.patch.object(logging.getLogger("torchdata"), "handlers", [logging.NullHandler()]),
        warnings.catch_warnings(),
        torch.random.fork_rng(devices=[]),
    ):
        warnings.simplefilter("ignore")
        seed = 10 * pipeline.number + rank
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            torch.set_num_threads(1)  # A process that has started OpenMP's threads is not safe to fork.
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class _Reader:
    """A training loop that keeps ids. A row is a tuple of them: one for a sample, or one for each packed token."""

    def __init__(self, pipeline, make_loader, records):
        self.pipeline = pipeline
        self.make_loader = make_loader
        self._iterator = None
        self._iterator_state = None
        self._batches_in_pass = None
        if pipeline.endless:
            rows = sum(_size(pipeline, record) for record in records) // _row_size(pipeline)
            self._batches_in_pass = rows // (pipeline.ranks * pipeline.batch)

    def read(self, loader, epoch, batches=None):
        """The rows of an epoch, or of its first batches."""
        parts = [getattr(loader, name, None) for name in ("sampler", "batch_sampler", "dataset")]
        for part in (loader, *parts):
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        iterator = iter(loader)
        if self.pipeline.state == "iterator":
            self._iterator = iterator
            if self._iterator_state:
                iterator.set_state(self._iterator_state)
                self._iterator_state = None
        rows = []
        for batch in itertools.islice(iterator, batches or self._batches_in_pass):
            rows += self._rows_of(batch)
        return rows

    def resumed(self, loader):
        """A fresh loader with the state of this one."""
        fresh = self.make_loader()
        if self.pipeline.state == "iterator":
            self._iterator_state = self._iterator.get_state()
        else:
            fresh.load_state_dict(pickle.loads(pickle.dumps(loader.state_dict())))
        return fresh

    def _rows_of(self, batch):
        if self.pipeline.wrapper == "rename":
            batch = batch["inputs"]
        if self.pipeline.sample == "string":
            return [(max(int(word[1:]) for word in text.split()) - FIRST_VALUE,) for text in batch]
        if self.pipeline.collate == "list":
            features = torch.stack([self._features_of(sample) for sample in batch])
        else:
            features = self._features_of(batch)
        if not self.pipeline.packed:
            features = features.amax(dim=1, keepdim=True)
        return [tuple(row) for row in (features.long() - FIRST_VALUE).tolist()]

    def _features_of(self, holder):
        if isinstance(holder, dict):
            return holder["features"]
        if self.pipeline.sample == "tuple":
            return holder[0]
        return getattr(holder, "features", holder)


def _size(pipeline, record):
    """How many ids a record leaves in the rows."""
    return len(record.values) if pipeline.packed else 1


def _row_size(pipeline):
    return WIDTH if pipeline.packed else 1


def _ids(rows):
    return collections.Counter(itertools.chain.from_iterable(rows))


def _account(pipeline, records, rows, identities):
    """Records that have the same entry in `identities` count as one."""
    owed = collections.Counter()
    for index, record in enumerate(records):
        if record.label or not pipeline.filtered:
            owed[identities[index]] = _size(pipeline, record)
    arrived = collections.Counter(identities[index] for index in _ids(rows).elements())
    repeated = (arrived - owed).total() // _row_size(pipeline)
    missing = (owed - arrived).total() // _row_size(pipeline)
    return Account(len(rows), len(rows) - repeated, repeated, missing)


def _resumes_exactly(reader):
    """Whether the same ids come as without a break: in each of two epochs, twice running, and after the loop."""
    loader = reader.make_loader()
    unbroken = [reader.read(loader, epoch) for epoch in range(EPOCHS)]
    batches = len(unbroken[0]) // reader.pipeline.batch // 3

    def holds_the_same(rows, epoch):
        """Of an endless stream only the rows that both have read are compared."""
        if reader.pipeline.endless:
            return rows[: len(unbroken[epoch])] == unbroken[epoch]
        return _ids(rows) == _ids(unbroken[epoch])

    # The epoch in which the run is interrupted, and how often.
    for epoch, interruptions in ((0, 1), (1, 1), (0, 2)):
        loader = reader.make_loader()
        if epoch:
            reader.read(loader, 0)
        rows = []
        for _ in range(interruptions):
            rows += reader.read(loader, epoch, batches)
            loader = reader.resumed(loader)
        rows += reader.read(loader, epoch)
        if not holds_the_same(rows, epoch) or not holds_the_same(reader.read(loader, epoch + 1), epoch + 1):
            return False
    if reader.pipeline.endless or reader.pipeline.state == "iterator":  # Neither has a state after the loop.
        return True
    loader = reader.make_loader()
    reader.read(loader, 0)
    return holds_the_same(reader.read(reader.resumed(loader), 1), 1)
