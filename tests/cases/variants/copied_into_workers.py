"""Handles and generators that exist before the workers do."""
import csv
import os
import random
from dataclasses import dataclass, field

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler, get_worker_info
from torchvision import transforms


def _connect(path):
    return h5py.File(path)


class Stored:
    def __init__(self, path):
        self.store = _connect(path)  # expect: LA303


class Volumes(Stored, Dataset):
    def __getitem__(self, index):
        return self.store["volume"][index]


class View(Dataset):
    def __init__(self, path):
        self.images = h5py.File(path)["scans"]["images"]  # expect: LA303

    def __getitem__(self, index):
        return self.images[index]


class Selection(Dataset):
    def __init__(self, path, wanted):
        store = h5py.File(path)  # ok
        self.images = store["images"][wanted]

    def __getitem__(self, index):
        return self.images[index]


class Rows(Dataset):
    def __init__(self, path):
        self.rows = csv.reader(open(path))  # expect: LA303

    def __getitem__(self, index):
        return next(self.rows)


class ByName(Dataset):
    def __init__(self, paths):
        self.files = {}
        for path in paths:
            self.files[path] = open(path, "rb")  # expect: LA303

    def __getitem__(self, key):
        return self.files[key].read(8)


class Given(Dataset):
    def __init__(self, file):
        self.file = file

    def __getitem__(self, index):
        return self.file.readline()


def given(path):
    return DataLoader(Given(open(path)), num_workers=2)  # expect: LA303


class ChecksItsPid(Dataset):
    def __init__(self, path):
        self.path = path
        self._open()

    def _open(self):
        self.file, self.pid = open(self.path), os.getpid()  # ok

    def __getitem__(self, index):
        if self.pid != os.getpid():
            self._open()
        return self.file.readline()


class DroppedAfterUse(Dataset):
    def __init__(self, path):
        self.path, self.store = path, h5py.File(path)  # ok
        self.count = len(self.store)
        self.store.close()
        self.store = None

    def __getitem__(self, index):
        self.store = self.store or h5py.File(self.path)
        return self.store[index]


class Reopened(Dataset):
    def __init__(self, path):
        self.path, self.source = path, open(path)  # ok

    def __getitem__(self, index):
        return self.source.readline()


def reopen(worker_id):
    dataset = get_worker_info().dataset
    dataset.source = open(dataset.path)


class OnlyAtTheStart(Dataset):
    def __init__(self, path):
        self.index_file = open(path)  # ok
        self.rows = self.index_file.readlines()

    def __getitem__(self, index):
        return self.rows[index]


class Jitter:
    def __init__(self):
        self.dice = np.random.default_rng(0)  # expect: LA403

    def __call__(self, row):
        return row + self.dice.normal()


class Cutout:
    def __init__(self):
        self.dice = random.Random(0)  # expect: LA403

    def __call__(self, row):
        return row * self.dice.random()


class Dropout:
    def __init__(self):
        self.dice = random.Random(0)  # ok

    def __call__(self, row):
        return row * self.dice.random()


class Augmented(Dataset):
    def __init__(self, rows, transform=None):
        self.rows, self.transform = rows, transform

    def __getitem__(self, index):
        return self.transform(self.rows[index])


def augmented(rows):
    train = Augmented(rows, Jitter())
    other = Augmented(rows, transform=transforms.Compose([transforms.ToTensor(), Cutout()]))
    return DataLoader(train, num_workers=2), DataLoader(other, num_workers=2), Dropout()


class Masker:
    def __init__(self):
        self.dice = torch.Generator()  # expect: LA403

    def __call__(self, samples):
        return torch.rand(len(samples), generator=self.dice)


def masked(dataset):
    return DataLoader(dataset, collate_fn=Masker(), num_workers=2)


def _generator(seed):
    return np.random.RandomState(seed)


class FromAHelper(Dataset):
    def __init__(self):
        self.dice = _generator(1)  # expect: LA403

    def __getitem__(self, index):
        return _noisy(index, self.dice)


def _noisy(value, dice):
    return value + dice.rand()


class PerEpoch(Dataset):
    def __init__(self):
        self.noise = random.Random(0)  # ok

    def __getitem__(self, index):
        return self.noise.random()


def seed_noise(worker_id):
    get_worker_info().dataset.noise.seed(torch.initial_seed())


class PerSample(Dataset):
    def __getitem__(self, index):
        dice = np.random.default_rng(index)  # ok
        return dice.random()


class Order(Sampler):
    def __init__(self):
        self.dice = random.Random(0)  # ok

    def __iter__(self):
        return iter(self.dice.sample(range(9), 9))


class InProcess(Dataset):
    def __init__(self):
        self.dice = random.Random(0)  # ok

    def __getitem__(self, index):
        return self.dice.random()


def _loader(dataset, workers):
    return DataLoader(dataset, num_workers=workers)


def in_process():
    return _loader(InProcess(), 0)


def _seed_all(seed):
    random.seed(seed)  # expect: LA403


def _seed_numpy(seed):
    np.random.seed(seed)  # ok


def fixed_init(worker_id):
    _seed_all(42 + worker_id)


def fresh_init(worker_id):
    _seed_numpy(torch.initial_seed() % 2**32)


def seeded(dataset):
    _seed_numpy(0)
    options = {"num_workers": 2, "worker_init_fn": fixed_init}
    return DataLoader(dataset, **options), DataLoader(dataset, num_workers=2, worker_init_fn=fresh_init)


class Collection:
    def __init__(self, dice=None):
        self.dice = dice

    def __getitem__(self, index):
        return self.dice.random()


def used_in_this_process():
    return Collection(random.Random(1))[0]  # ok


def loaded_elsewhere():
    return DataLoader(Collection(), num_workers=2)
