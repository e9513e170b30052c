"""An endless stream draws shards from a seed without the rank in it, so all ranks read the same samples in step."""

import numpy as np
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

SHARDS = [[f"caption {line} from shard {shard}" for line in range(10)] for shard in range(16)]


class Captions(IterableDataset):
    def __init__(self):
        self.rank, self.epoch = dist.get_rank(), 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def seed(self, worker):
        return [self.epoch, worker.id]  # culprit

    def __iter__(self):
        rng = np.random.default_rng(self.seed(get_worker_info()))
        while True:
            shard = SHARDS[rng.integers(len(SHARDS))]
            for line in rng.permutation(len(shard)):
                yield {"caption": shard[line], "width": 224}


class RankedCaptions(Captions):
    def seed(self, worker):
        return [self.epoch, worker.id, self.rank]


def make_loader():
    return DataLoader(Captions(), batch_size=4, num_workers=2)


def make_healthy():
    return DataLoader(RankedCaptions(), batch_size=4, num_workers=2)
