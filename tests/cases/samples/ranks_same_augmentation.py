"""The loader's generator has one seed on all ranks, so their workers add the same noise to different samples."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, DistributedSampler

SEED = 3
SCANS = torch.rand(96, 12, generator=torch.Generator().manual_seed(0))


class Scans(Dataset):
    def __len__(self):
        return len(SCANS)

    def __getitem__(self, index):
        return SCANS[index] + 0.01 * torch.randn(12), index % 2


def build(generator):
    scans = Scans()
    return DataLoader(scans, batch_size=4, sampler=DistributedSampler(scans), num_workers=2, generator=generator)


def make_loader():
    return build(torch.Generator().manual_seed(SEED))  # culprit


def make_healthy():
    return build(torch.Generator().manual_seed(SEED + dist.get_rank()))
