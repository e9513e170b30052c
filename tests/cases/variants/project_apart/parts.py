import random
import threading

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler, get_worker_info

LOADER_DEFAULTS = {"num_workers": 4, "pin_memory": True}

class HasStore:
    def open_store(self, path):
        self.store = h5py.File(path)  # expect: LA303

class HasLazyStore:
    @property
    def store(self):
        if self._store is None:
            self._store = h5py.File(self.path)  # ok
        return self._store

class HasDice:
    def make_dice(self):
        self.dice = np.random.default_rng(1)  # expect: LA403

class Splits:
    def mine(self, items):
        me = get_worker_info()
        return items[me.id :: me.num_workers] if me else items

class Retries:
    def __getitem__(self, index):
        try:
            return self.read(index)
        except self.tolerated:  # expect: LA202
            return self[random.randrange(len(self))]

    tolerated = (Exception,)

class Noise:
    def __init__(self, seed=0):
        self._dice = torch.Generator()  # expect: LA403
        self._dice.manual_seed(seed)

    def __call__(self, row):
        return row + torch.randn(1, generator=self._dice)

class Chain:
    def __init__(self, *steps):
        self.steps = steps

    def __call__(self, row):
        for step in self.steps:
            row = step(row)
        return row

def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()

def fill(batches, outbox):
    for batch in batches:  # expect: LA204
        outbox.put(batch)
    outbox.put(None)

def drained(inbox):
    while (batch := inbox.get()) is not None:
        yield batch

def split_among_ranks(dataset):
    return DistributedSampler(dataset)  # expect: LA404

def run_epoch(loader, step):
    for batch in loader:
        step(batch)

def build_loader(dataset, **overrides):
    return DataLoader(dataset, **{**LOADER_DEFAULTS, **overrides})  # expect: LA402

def seed_everything(seed):
    np.random.seed(seed)  # expect: LA403

def seed_worker(worker_id):
    seed_everything(1234)
