"""Less common ways to write the faults, and to avoid them."""
import contextlib
import logging
import queue
import random
import tarfile
import threading

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset

log = logging.getLogger(__name__)


@contextlib.contextmanager
def _swapped(owner, name, value):
    stock = getattr(owner, name)
    setattr(owner, name, value)  # expect: LA102
    yield
    setattr(owner, name, stock)


def swapping(fn):
    with _swapped(torch, "bmm", fn):
        fn()


def _patch(fn):
    stock = torch.mm
    torch.mm = fn  # expect: LA102
    return stock


def _unpatch(stock):
    torch.mm = stock


def patched_by_helpers(fn):
    stock = _patch(fn)
    fn()
    _unpatch(stock)


def _use(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)  # expect: LA102
    return before


def dtype_by_a_helper(build):
    before = _use(torch.half)
    build()
    torch.set_default_dtype(before)


class Quiet(Dataset):
    verbose = False

    def __init__(self, **options):
        self.debug = options.get("debug", False)

    def __getitem__(self, index):
        try:
            return self.rows[index].decode()
        except Exception as why:  # expect: LA202
            if self.verbose or self.debug:
                log.error(why)
            return None

    def __iter__(self):
        for row in self.rows:
            try:
                yield row.decode()
            except Exception:  # expect: LA202
                if not getattr(self, "strict", False):
                    continue
                raise


class Tallied(IterableDataset):
    def __iter__(self):
        for row in self.rows:
            try:
                yield row.decode()
            except Exception:  # ok
                self.stats["bad"] += 1


def tally_never_shown(rows):
    bad = 0
    for row in rows:
        try:
            yield row.decode()
        except Exception:  # expect: LA202
            bad += 1


def tally_returned(rows):
    bad = 0
    for row in rows:
        try:
            yield row.decode()
        except Exception:  # ok
            bad += 1
    return bad


class Shards(IterableDataset):
    def __iter__(self):
        for path in self.paths:
            self.archive = tarfile.open(path)
            for entry in self.archive:
                yield entry.name
            self.archive.close()  # expect: LA301


class Reader:
    @classmethod
    def at(cls, path):
        return cls(open(path))

    def __init__(self, file):
        self.file = file

    def __iter__(self):
        yield from self.file

    def close(self):
        self.file.close()


def from_a_factory(path):
    reader = Reader.at(path)  # expect: LA301
    yield from reader
    reader.close()


def kept_by_setdefault(wanted):
    files = {}
    for path in wanted:
        if path not in files:
            files[path] = open(path)  # expect: LA301
        yield files[path].readline()
    for file in files.values():
        file.close()


class Feeder:
    def __init__(self, batches):
        self.batches, self.ready, self.error = batches, queue.Queue(2), None
        self.thread = threading.Thread(target=self._fill)
        self.thread.start()

    def _fill(self):
        try:
            for batch in self.batches:  # expect: LA204
                self.ready.put(batch)
        except Exception as why:
            self.error = why

    def __next__(self):
        if self.error:
            raise self.error
        return self.ready.get()

    def close(self):
        if self.thread.is_alive():
            self.thread.join()


class Poller:
    def __init__(self, batches):
        self.batches, self.ready = batches, queue.Queue(2)
        threading.Thread(target=self._fill).start()

    def _fill(self):
        for batch in self.batches:  # expect: LA204
            self.ready.put(batch)

    def _take(self):
        try:
            return self.ready.get(timeout=1)
        except queue.Empty:
            return None

    def __next__(self):
        while (batch := self._take()) is None:
            pass
        return batch


class Suppressor(Poller):
    def __init__(self, batches):
        self.rows, self.outbox = batches, queue.Queue(2)
        threading.Thread(target=self._produce).start()

    def _produce(self):
        for batch in self.rows:  # expect: LA204
            self.outbox.put(batch)

    def __next__(self):
        while True:
            with contextlib.suppress(queue.Empty):
                return self.outbox.get(timeout=1)


class ByEpoch(Dataset):
    def __init__(self):
        self.dice = random.Random(0)  # ok

    def set_epoch(self, epoch):
        self.dice = random.Random(epoch)

    def __getitem__(self, index):
        return self.dice.random()


class SeededBySetting(DataLoader):
    def __init__(self, dataset, settings):
        self.workers = settings.workers
        DataLoader.__init__(self, dataset, num_workers=self.workers, worker_init_fn=self._seed)

    @staticmethod
    def _seed(worker_id):
        np.random.seed(worker_id)  # expect: LA403


class Job:
    def __init__(self, dataset):
        self.loaders = {"train": self._loader(dataset)}

    def _loader(self, dataset):
        return DataLoader(dataset, sampler=DistributedSampler(dataset))  # expect: LA404

    def fit(self):
        while self.epoch < 9:
            self._run(self.loaders["train"])

    def _run(self, loader):
        batches = iter(loader)
        for _ in range(len(loader)):
            self.step(next(batches))
