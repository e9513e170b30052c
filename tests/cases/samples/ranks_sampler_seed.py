"""Each rank gives DistributedSampler its own seed, so the slices come from different permutations."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, DistributedSampler

SEED = 11
PHOTOS = torch.rand(120, 1, 6, 6, generator=torch.Generator().manual_seed(0))


class Photos(Dataset):
    def __len__(self):
        return len(PHOTOS)

    def __getitem__(self, index):
        photo = PHOTOS[index]
        if torch.rand(()) < 0.5:
            photo = photo.flip(-1)
        return photo + 0.02 * torch.randn(1, 6, 6), index % 3


def make_loader():
    photos = Photos()
    sampler = DistributedSampler(photos, seed=SEED + 100 * dist.get_rank())  # culprit
    return DataLoader(photos, batch_size=4, sampler=sampler, num_workers=2)


def make_healthy():
    photos = Photos()
    sampler = DistributedSampler(photos, seed=SEED)
    return DataLoader(photos, batch_size=4, sampler=sampler, num_workers=2)
