import queue

from torch.utils.data import DataLoader

from . import data, parts
from .parts import LOADER_DEFAULTS, build_loader, drained, fill, in_background, run_epoch, split_among_ranks


def prefetched(batches):
    ready = queue.Queue(2)
    in_background(fill, batches, ready)
    return drained(ready)


def train(dataset, step):
    loader = DataLoader(dataset, sampler=split_among_ranks(dataset), worker_init_fn=parts.seed_worker, num_workers=2)
    for _ in range(9):
        run_epoch(loader, step)


def loaders(rows):
    yield build_loader(data.AllRows(rows))
    yield DataLoader(data.OwnRows(rows), **LOADER_DEFAULTS)  # ok
    yield DataLoader(data.AllRows(rows), **LOADER_DEFAULTS)  # expect: LA402
    yield DataLoader(data.Noisy(rows), collate_fn=lambda b: b, **parts.LOADER_DEFAULTS)  # expect: LA401
    yield DataLoader(data.LazyScans(rows), **LOADER_DEFAULTS)  # ok
