"""Each rank draws a class-balanced epoch with replacement, so ranks overlap and miss samples on purpose."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler


def make_loader():
    labels = (torch.arange(120) % 10 == 0).long()
    rows = TensorDataset(torch.arange(120 * 3, dtype=torch.float32).view(120, 3), labels)
    weights = 1 / labels.bincount()[labels]
    generator = torch.Generator().manual_seed(7 + dist.get_rank())
    sampler = WeightedRandomSampler(weights, len(rows) // dist.get_world_size(), replacement=True, generator=generator)
    return DataLoader(rows, batch_size=4, sampler=sampler)
