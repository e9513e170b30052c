"""DistributedSampler repeats two of 100 samples so that three ranks get 34 each."""

import torch
from torch.utils.data import DataLoader, DistributedSampler


def make_loader():
    notes = [{"text": f"note {n}", "vector": torch.full((4,), float(n))} for n in range(100)]
    return DataLoader(notes, batch_size=4, sampler=DistributedSampler(notes), num_workers=2)
