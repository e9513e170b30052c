"""A StatefulDataLoader resumes its order exactly, while noise from the global generator comes out differently."""

import torch
from torch.utils.data import Dataset
from torchdata.stateful_dataloader import StatefulDataLoader

PATCHES = torch.rand(96, 3, 4, 4, generator=torch.Generator().manual_seed(0))


class Patches(Dataset):
    def __len__(self):
        return len(PATCHES)

    def __getitem__(self, index):
        return PATCHES[index] + 0.02 * torch.randn(3, 4, 4), index % 3


def make_loader():
    return StatefulDataLoader(Patches(), batch_size=4, shuffle=True, num_workers=2)
