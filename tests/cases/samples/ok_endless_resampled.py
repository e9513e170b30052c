"""Every worker of every rank draws whole shards with replacement for ever, so runs of samples recur by chance."""

import random

import torch
from torch.utils.data import DataLoader, IterableDataset

SHARDS = torch.arange(12 * 8 * 3, dtype=torch.float32).view(12, 8, 3)


class Resampled(IterableDataset):
    def __iter__(self):
        while True:
            yield from SHARDS[random.randrange(len(SHARDS))]


def make_loader():
    return DataLoader(Resampled(), batch_size=4, num_workers=2)
