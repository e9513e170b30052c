"""Two shards are dealt to three ranks, so the last has nothing to read while the others wait for it."""

import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

NAMES = [f"utterance-{n:03}.flac" for n in range(72)]


class Archive(IterableDataset):
    def __init__(self, shards):
        size = len(NAMES) // shards
        every = [NAMES[start : start + size] for start in range(0, len(NAMES), size)]
        self.shards = every[dist.get_rank() :: dist.get_world_size()]

    def __iter__(self):
        for shard in self.shards:
            for name in shard:
                yield {"key": name, "seconds": 1.5 + int(name[10:13]) % 4}


def make_loader():
    return DataLoader(Archive(shards=2), batch_size=4)  # culprit


def make_healthy():
    return DataLoader(Archive(shards=6), batch_size=4)
