"""Files are merged into two sources before the split, so each rank gets one and its second worker gets none."""

import numpy as np
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

FILES = np.arange(8 * 12 * 5, dtype=np.float32).reshape(8, 12, 5)


class Merged(IterableDataset):
    def __init__(self, files_per_source):
        sources = FILES.reshape(-1, files_per_source * 12, 5)
        self.sources = sources[dist.get_rank() :: dist.get_world_size()]

    def __iter__(self):
        worker = get_worker_info()
        for source in self.sources[worker.id :: worker.num_workers]:
            yield from source


def make_loader():
    return DataLoader(Merged(files_per_source=4), batch_size=4, num_workers=2)  # culprit


def make_healthy():
    return DataLoader(Merged(files_per_source=2), batch_size=4, num_workers=2)
