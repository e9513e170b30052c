"""Documents are split by rank but not by worker, and then packed, so no row matches the rows of a single rank."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

WIDTH = 16
DOCUMENTS = [[100 * n + at for at in range((5, 9, 14, 20)[n // 4 % 4])] for n in range(128)]


class Packed(IterableDataset):
    def __init__(self):
        self.rank, self.world = dist.get_rank(), dist.get_world_size()

    def mine(self, worker):
        return DOCUMENTS[self.rank :: self.world]  # culprit

    def __iter__(self):
        tokens = []
        for document in self.mine(get_worker_info()):
            tokens += document
            while len(tokens) >= WIDTH:
                yield torch.tensor(tokens[:WIDTH])
                del tokens[:WIDTH]


class SplitPacked(Packed):
    def mine(self, worker):
        return DOCUMENTS[self.rank :: self.world][worker.id :: worker.num_workers]


def make_loader():
    return DataLoader(Packed(), batch_size=4, num_workers=2)


def make_healthy():
    return DataLoader(SplitPacked(), batch_size=4, num_workers=2)
