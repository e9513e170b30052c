"""Loaders behind subclasses, helpers and options, and the streams that they are given."""
import functools
import itertools
import random
import threading
from dataclasses import dataclass

import datasets
import elsewhere
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info
from torchvision.datasets import ImageFolder


class Batches(DataLoader):
    pass


class Parallel(DataLoader):
    def __init__(self, dataset, **options):
        super().__init__(dataset, num_workers=4, **options)


class Serial(DataLoader):
    def __init__(self, dataset, **options):
        options["num_workers"] = 0
        super().__init__(dataset, **options)


class FirstOnly(DataLoader):
    def __init__(self, dataset):
        super().__init__(dataset, num_workers=2, collate_fn=lambda rows: rows[0])  # expect: LA401


def make(dataset, **options):
    return DataLoader(dataset, num_workers=2, **options)


def make_with(dataset, collate):
    return DataLoader(dataset, num_workers=2, collate_fn=collate)


def padding(size):
    def pad(rows):
        return rows[:size]

    return pad


class Locked(Dataset):
    def __init__(self):
        self.lock = threading.Lock()


class LockedButPicklable(Locked):
    def __getstate__(self):
        return {}


class Keeps(Dataset):
    def __init__(self, transform):
        self.transform = transform


class KeepsThroughBase(Keeps):
    def __init__(self, step):
        super().__init__(transform=step)


def unpicklables(rows):
    yield Batches(rows, num_workers=2, collate_fn=lambda b: b)  # expect: LA401
    yield Parallel(rows, collate_fn=lambda b: b)  # expect: LA401
    yield Serial(rows, collate_fn=lambda b: b)  # ok
    yield FirstOnly(rows)
    yield make(rows, collate_fn=lambda b: b)  # expect: LA401
    yield make_with(rows, lambda b: b)  # expect: LA401
    yield DataLoader(rows, num_workers=2, collate_fn=padding(4))  # expect: LA401
    yield DataLoader(Locked(), num_workers=2)  # expect: LA401
    yield DataLoader(LockedButPicklable(), num_workers=2)  # ok
    yield DataLoader(Subset(KeepsThroughBase(lambda row: row), [0]), num_workers=2)  # expect: LA401
    yield DataLoader(rows, num_workers=2, sampler=(index for index in range(4)))  # ok


def options_set_later(rows):
    options = {"batch_size": 2}
    options["num_workers"] = 2
    return DataLoader(rows, collate_fn=lambda b: b, **options)  # expect: LA401


def options_overridden(rows):
    base = {"num_workers": 4}
    return DataLoader(rows, collate_fn=lambda b: b, **{**base, "num_workers": 0})  # ok


def fork_in_the_options(rows):
    options = dict(num_workers=2, multiprocessing_context="fork")
    return DataLoader(rows, collate_fn=lambda b: b, **options)  # ok


def no_workers_by_default(rows, workers=0):
    return DataLoader(rows, collate_fn=lambda b: b, num_workers=workers)  # ok


class Lines(IterableDataset):
    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        for path in self.paths:
            with open(path) as file:
                yield from self.split_by_worker(file)

    def split_by_worker(self, file):
        return map(str.split, file)


def _mine(items):
    me = get_worker_info()
    return itertools.islice(items, me.id, None, me.num_workers) if me else items


class Splits:
    def __iter__(self):
        return _mine(super().__iter__())


class SplitLines(Splits, Lines):
    pass


class Shuffled(IterableDataset):
    def __init__(self, rows):
        self.rows = list(rows)

    def __iter__(self):
        random.shuffle(self.rows)
        yield from self.rows


class Resampled(Shuffled):
    def __iter__(self):
        while True:
            random.shuffle(self.rows)
            yield from self.rows


class Counted(IterableDataset):
    def __iter__(self):
        for _ in range(100):
            yield torch.randn(3)


class Stage(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        for row in self.source:
            yield row * 2


class Inbox(IterableDataset):
    def __init__(self, inbox):
        self.inbox = inbox

    def __iter__(self):
        while (row := self.inbox.get()) is not None:
            yield row


def seed_only(worker_id):
    random.seed(get_worker_info().seed)


def streams(paths, inbox, upstream):
    yield Parallel(Lines(paths))  # expect: LA402
    yield Serial(Lines(paths))  # ok
    yield functools.partial(DataLoader, num_workers=2)(Lines(paths))  # expect: LA402
    yield DataLoader(Lines(paths), num_workers=2, worker_init_fn=seed_only)  # expect: LA402
    yield DataLoader(Lines(paths), num_workers=2, worker_init_fn=elsewhere.split)  # ok
    yield DataLoader(SplitLines(paths), num_workers=2)  # ok
    yield DataLoader(Shuffled(paths), num_workers=2)  # expect: LA402
    yield DataLoader(Resampled(paths), num_workers=2)  # ok
    yield DataLoader(Counted(), num_workers=2)  # ok
    yield DataLoader(Inbox(inbox), num_workers=2)  # ok
    yield DataLoader(Stage(Stage(Lines(paths))), num_workers=2)  # expect: LA402
    yield DataLoader(Stage(SplitLines(paths)), num_workers=2)  # ok
    yield DataLoader(Stage(elsewhere.stream()), num_workers=2)  # ok
    yield DataLoader(Stage(upstream), num_workers=2)  # ok
    yield DataLoader(Stage(datasets.load_dataset("c4", streaming=True)["train"].shuffle()), num_workers=2)  # ok


def _batches(dataset, workers):
    return DataLoader(dataset, num_workers=workers)  # expect: LA402


def _careful_batches(dataset, workers):
    return DataLoader(dataset, num_workers=workers)  # ok


def through_helpers(paths):
    return _batches(Lines(paths), 4), _careful_batches(Lines(paths), 1), _careful_batches(SplitLines(paths), 4)


@dataclass
class Module:
    paths: list
    workers: int = 4

    def setup(self):
        self.train = Lines(self.paths)

    def train_dataloader(self):
        return DataLoader(self.train, num_workers=self.workers)  # expect: LA402


def folders(root):
    yield DataLoader(ImageFolder(root, is_valid_file=lambda path: True), num_workers=2)  # ok
    yield DataLoader(ImageFolder(root, transform=lambda picture: picture), num_workers=2)  # expect: LA401
