"""What goes wrong between a loader and its workers, and what only looks so."""
import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.utils.data as tud
from torch.utils.data import DataLoader as Batches
from torch.utils.data.distributed import DistributedSampler

WORKERS = 4


class Transformed(tud.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __getitem__(self, index):
        return self.transform(index)


class Eager(tud.Dataset):
    def __init__(self, transform):
        self.rows = [transform(index) for index in range(9)]

    def __getitem__(self, index):
        return self.rows[index]


def closure(dataset, size):
    def pad(samples):
        return samples[:size]

    return Batches(dataset, num_workers=WORKERS, collate_fn=pad)  # expect: LA401


def in_a_partial(dataset, combine):
    collate = functools.partial(combine, key=lambda sample: sample[0])
    return tud.DataLoader(dataset, num_workers=2, collate_fn=collate)  # expect: LA401


def kept_by_the_dataset():
    return Batches(Transformed(lambda index: index), num_workers=2)  # expect: LA401


def used_at_once():
    return Batches(Eager(lambda index: index), num_workers=2)  # ok


def forked(dataset):
    context = torch.multiprocessing.get_context("fork")
    return Batches(dataset, num_workers=2, collate_fn=lambda b: b, multiprocessing_context=context)  # ok


class Base(tud.IterableDataset):
    def __iter__(self):
        for path in self.paths():
            yield path + random.random()

    def paths(self):
        return [1, 2, 3]


class Inherits(Base):
    pass


class ShardsInAHook(Base):
    def paths(self):
        info = tud.get_worker_info()
        return [1, 2, 3][info.id :: info.num_workers]


def split(worker_id):
    tud.get_worker_info().dataset.part = worker_id


def unsharded():
    dataset = Inherits()
    return Batches(dataset, num_workers=WORKERS)  # expect: LA402


def sharded():
    return Batches(ShardsInAHook(), num_workers=4), Batches(Inherits(), num_workers=4, worker_init_fn=split)  # ok


class Noisy(tud.Dataset):
    def __init__(self):
        self.generator = torch.Generator().manual_seed(0)  # expect: LA403

    def __getitem__(self, index):
        return self._noise() + index

    def _noise(self):
        return torch.rand(1, generator=self.generator)


class SeededPerIndex(tud.Dataset):
    def __init__(self):
        self.dice = random.Random()  # ok

    def __getitem__(self, index):
        self.dice.seed(index)
        return self.dice.random()


def same_seed(worker_id):
    np.random.seed(0)  # expect: LA403


def fresh_seed(worker_id):
    np.random.seed(torch.initial_seed() % 2**32)  # ok


def seeded(dataset):
    yield Batches(dataset, num_workers=2, worker_init_fn=same_seed)
    yield Batches(dataset, num_workers=2, worker_init_fn=fresh_seed)
    yield Batches(dataset, num_workers=2, worker_init_fn=lambda number: random.seed(7 + number))  # expect: LA403


def one_epoch(loader, step):
    for batch in loader:
        step(batch)


def one_epoch_set(loader, step, epoch):
    loader.sampler.set_epoch(epoch)
    one_epoch(loader, step)


def through_a_helper(dataset, step):
    sampler = DistributedSampler(dataset, shuffle=True) if step else None  # expect: LA404
    loader = Batches(dataset, sampler=sampler)
    while step.wanted():
        one_epoch(loader, step)


def set_in_the_helper(dataset, step):
    loader = Batches(dataset, sampler=DistributedSampler(dataset))  # ok
    for epoch in range(9):
        one_epoch_set(loader, step, epoch)


def to_a_framework(dataset, accelerator):
    loader = Batches(dataset, sampler=DistributedSampler(dataset))  # ok
    loader = accelerator.prepare(loader)
    for _ in range(9):
        for batch in loader:
            print(batch)


def job(index):
    np.random.seed(index)  # expect: LA104
    return np.random.rand()


def pooled():
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(job, range(9)))
