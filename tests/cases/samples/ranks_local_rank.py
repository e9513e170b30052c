"""The sampler is given LOCAL_RANK, which is right on one machine and repeats on every further one."""

import os

import torch
from torch.utils.data import DataLoader, DistributedSampler


def build(rank):
    turns = [{"prompt": f"what is {n} squared?", "answer": torch.tensor(n * n)} for n in range(80)]
    sampler = DistributedSampler(turns, num_replicas=int(os.environ["WORLD_SIZE"]), rank=rank)
    return DataLoader(turns, batch_size=4, sampler=sampler)


def make_loader():
    return build(int(os.environ["LOCAL_RANK"]))  # culprit


def make_healthy():
    return build(int(os.environ["RANK"]))
