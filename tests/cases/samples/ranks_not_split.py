"""Every rank trains on the whole dataset."""

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset


def make_loader():
    return DataLoader(TensorDataset(torch.arange(96.0)), batch_size=4, shuffle=True)


def train():
    torch.distributed.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    for (batch,) in make_loader():
        model(batch.unsqueeze(1)).sum().backward()
