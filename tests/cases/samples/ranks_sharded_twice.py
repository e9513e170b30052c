"""A loader that a DistributedSampler has already split goes through accelerate, which splits it again."""

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def table():
    return TensorDataset(torch.arange(96 * 4, dtype=torch.float32).view(96, 4))


def make_loader():
    rows = table()
    loader = DataLoader(rows, batch_size=4, sampler=DistributedSampler(rows))
    return Accelerator(cpu=True).prepare(loader)  # culprit


def make_healthy():
    loader = DataLoader(table(), batch_size=4, shuffle=True)
    return Accelerator(cpu=True).prepare(loader)
