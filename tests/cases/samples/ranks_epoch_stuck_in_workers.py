"""Each index picks its frame from the epoch number, and persistent workers keep the number that they started with."""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

EPISODES = torch.arange(10 * 20 * 3, dtype=torch.float32).view(10, 20, 3)


class Mixture(Dataset):
    def __init__(self):
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch  # culprit

    def __len__(self):
        return 64

    def __getitem__(self, index):
        rng = np.random.default_rng([int(self.epoch), index])
        episode, frame = rng.integers(10), rng.integers(20)
        return {"action": EPISODES[episode, frame], "task": f"stack block {episode % 3}"}


class SharedMixture(Mixture):
    def __init__(self):
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch):
        self.epoch.fill_(epoch)


def build(mixture):
    sampler = DistributedSampler(mixture, shuffle=False)
    return DataLoader(mixture, batch_size=4, sampler=sampler, num_workers=2, persistent_workers=True)


def make_loader():
    return build(Mixture())


def make_healthy():
    return build(SharedMixture())
