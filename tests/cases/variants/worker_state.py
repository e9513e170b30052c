"""Stored samples that drift, and changes that never reach the workers."""
import copy
import json
import multiprocessing

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Records(Dataset):
    def __init__(self, path, transform):
        self.records, self.transform = json.load(open(path)), transform

    def __getitem__(self, index):
        record = self.records[index]
        record["image"] = self.transform(record["image"])  # expect: LA501
        record["label"] = int(record["label"])  # ok
        record["index"] = index  # ok
        return record


class CopiedRecords(Records):
    def __getitem__(self, index):
        record = copy.deepcopy(self.records[index])
        record["image"] = self.transform(record["image"])  # ok
        return record


class Scaled(Dataset):
    def __init__(self):
        self.rows, self.reads = torch.rand(9, 3), np.zeros(9)

    def __getitem__(self, index):
        self.reads[index] += 1  # ok
        row = self.rows[index]
        row.clamp_(0, 1)  # ok
        row.clone().div_(2)  # ok
        return row.div_(2)  # expect: LA501


class Once(Records):
    def __getitem__(self, index):
        record = self.records[index]
        if not record["done"]:
            record["image"] = record["image"] / 255  # ok
            record["done"] = True
        return record


class Wrapped(Dataset):
    def __init__(self, dataset, path):
        self.dataset, self.path = dataset, path

    def __getitem__(self, index):
        sample = self.dataset[index]
        sample["image"] /= 255  # ok
        return sample


class Mixture(Dataset):
    def __init__(self):
        self.epoch, self.note, self.shared = 0, "", multiprocessing.Value("i", 0)

    def set_epoch(self, epoch):
        self.epoch = epoch

    def share_epoch(self, epoch):
        self.shared.value, self.note = epoch, "shared"

    def __getitem__(self, index):
        return index + self.epoch + self.shared.value


def stale(step):
    loader = DataLoader(Mixture(), num_workers=2, persistent_workers=True)  # expect: LA502
    for epoch in range(9):
        loader.dataset.set_epoch(epoch)
        for batch in loader:
            step(batch)


def shared(step):
    loader = DataLoader(Mixture(), num_workers=2, persistent_workers=True)  # ok
    other = Mixture()
    for epoch in range(9):
        loader.dataset.share_epoch(epoch)
        other.set_epoch(epoch)
        for batch in loader:
            step(batch)


def rebuilt(step):
    mixture = Mixture()
    for epoch in range(9):
        mixture.set_epoch(epoch)
        for batch in DataLoader(mixture, num_workers=2, persistent_workers=True):  # ok
            step(batch)
