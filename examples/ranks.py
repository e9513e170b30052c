"""A loader that is fine in one process. On several, part of the data is never read."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler


def make_loader() -> DataLoader:
    rows = [{"name": f"row {number}", "x": torch.full((8,), float(number))} for number in range(1200)]
    sampler = DistributedSampler(rows, seed=42 + dist.get_rank())
    return DataLoader(rows, batch_size=10, sampler=sampler)
