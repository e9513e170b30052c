"""Loaders and samplers that the ranks do or do not share out properly."""
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset
from torchvision.datasets import CIFAR10


def _mine():
    return dist.get_rank() if dist.is_initialized() else 0


def _order(dataset, seed):
    return DistributedSampler(dataset, seed=seed)  # expect: LA406


def seeds(dataset, options, accelerator):
    yield DistributedSampler(dataset, seed=options.seed + 100 * _mine())  # expect: LA406
    yield DistributedSampler(dataset, seed=int(os.environ["RANK"]))  # expect: LA406
    yield DistributedSampler(dataset, seed=7 + accelerator.process_index)  # expect: LA406
    yield DistributedSampler(dataset, options.size, options.me, seed=options.seed + options.me)  # expect: LA406
    yield _order(dataset, 3 + dist.get_rank())
    yield DistributedSampler(dataset, rank=_mine(), seed=options.seed)  # ok
    yield DistributedSampler(dataset, shuffle=False, seed=_mine())  # ok
    yield DistributedSampler(dataset, num_replicas=1, rank=0, seed=_mine())  # ok
    yield DistributedSampler(dataset, seed=options.seed + dist.get_world_size())  # ok


class Lines(Dataset):
    def __init__(self, path):
        with open(path) as file:
            self.lines = file.readlines()

    def __getitem__(self, index):
        return self.lines[index]


class OwnLines(Lines):
    def __init__(self, path):
        super().__init__(path)
        self.lines = self.lines[dist.get_rank() :: dist.get_world_size()]


def _epoch(net, loader):
    for batch in loader:
        net(batch).sum().backward()


def whole(net):
    loader = DataLoader(Lines("train.txt"), shuffle=True)  # expect: LA405
    checks = DataLoader(Lines("checks.txt"))  # ok
    net = DistributedDataParallel(net)
    _epoch(net, loader)
    for batch in checks:
        net(batch)


def whole_from_a_library(net):
    net = DistributedDataParallel(net)
    for images, _ in DataLoader(CIFAR10("data", train=True)):  # expect: LA405
        net(images).sum().backward()


def shared_out(net, path, accelerator):
    net, lines = DistributedDataParallel(net), Lines("train.txt")
    _epoch(net, DataLoader(lines, sampler=DistributedSampler(lines) if dist.is_initialized() else None))  # ok
    _epoch(net, DataLoader(OwnLines("train.txt")))  # ok
    _epoch(net, DataLoader(Lines(f"train{dist.get_rank()}.txt")))  # ok
    _epoch(net, DataLoader(Lines(path)))  # ok
    _epoch(net, DataLoader(Subset(lines, range(dist.get_rank(), 99, 2))))  # ok
    _epoch(net, accelerator.prepare(DataLoader(lines)))  # ok
    for number, batch in enumerate(DataLoader(lines)):  # ok
        if number % 2 != dist.get_rank():
            continue
        net(batch).sum().backward()


def on_one_device():
    net = torch.nn.Linear(1, 1)
    for batch in DataLoader(Lines("train.txt")):  # ok
        net(batch).sum().backward()
