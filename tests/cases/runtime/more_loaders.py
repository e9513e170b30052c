"""Faults with no rule to foresee them, and healthy code that resembles them."""
import concurrent.futures
import functools
import logging
import os
import random
import socket
import threading
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

DICE = np.random.default_rng(0)
KEPT = []


class Calls(Dataset):
    def __init__(self, function, length=64):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def loader_of(function, workers=0, length=64):
    return DataLoader(Calls(function, length), batch_size=2, num_workers=workers)


class Transform:
    def __call__(self, index):
        try:
            return 1 / (index % 4)
        except Exception:
            return 0.0


def logged(index):
    try:
        return 1 / (index % 4)
    except Exception:
        logging.getLogger(__name__).debug("sample %d", index)
        return 0.0


def raised_again(index):
    try:
        try:
            return {}[index]
        except Exception:
            raise
        finally:
            index += 1
    except KeyError:
        return index


def from_a_global_generator(index):
    return DICE.random()


def seeded_for_each_index(index):
    np.random.seed(index)
    return np.random.random()


def keeps_sockets(index):
    KEPT.append(socket.socket(socket.AF_UNIX))
    return index


def starts_threads(index):
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    return index


@functools.cache
def shard(number):
    return open(os.path.join(os.path.dirname(random.__file__), sorted(n for n in os.listdir(os.path.dirname(random.__file__)) if n.endswith(".py"))[number]), "rb")


def one_handle_for_each_shard(index):
    return os.pread(shard(index // 8).fileno(), 1, 0)


@functools.cache
def whole_dataset_in_memory(index):
    return np.full(2**17, index, dtype=np.float32)


class Pooled:
    def __init__(self):
        self.pool = concurrent.futures.ThreadPoolExecutor(64)
        self.width = 0

    def __iter__(self):
        self.width += 2
        yield from self.pool.map(time.sleep, [0.02] * self.width)
        yield from range(4)


class SlowToStop:
    def __iter__(self):
        stop = threading.Event()

        def poll():
            while not stop.is_set():
                time.sleep(0.7)

        threading.Thread(target=poll, daemon=True).start()
        try:
            yield from range(8)
        finally:
            stop.set()


class Augmented(IterableDataset):
    def __init__(self, sharded):
        self.sharded = sharded

    def __iter__(self):
        info = get_worker_info()
        keys = list(range(64))[info.id :: info.num_workers] if self.sharded else list(range(64))
        random.shuffle(keys)
        for key in keys:
            yield f"image-{key}", torch.rand(4)


class ReseededEachEpoch(DataLoader):
    def __iter__(self):
        torch.manual_seed(0)
        return super().__iter__()


swallows_deep_down = functools.partial(loader_of, Transform(), workers=1)
logs = functools.partial(loader_of, logged)
raises_again = functools.partial(loader_of, raised_again)
copies_a_global_generator = functools.partial(loader_of, from_a_global_generator, workers=2)
seeds_each_index = functools.partial(loader_of, seeded_for_each_index, workers=2)
leaks_sockets = functools.partial(loader_of, keeps_sockets, workers=1)
leaks_threads_in_workers = functools.partial(loader_of, starts_threads, workers=1)
caches_handles = functools.partial(loader_of, one_handle_for_each_shard, workers=2, length=160)
caches_the_dataset = functools.partial(loader_of, whole_dataset_in_memory, length=160)


def repeats_augmented_samples():
    return DataLoader(Augmented(sharded=False), batch_size=4, num_workers=2)


def shards_augmented_samples():
    return DataLoader(Augmented(sharded=True), batch_size=4, num_workers=2)


def shuffles_alike():
    return ReseededEachEpoch(range(64), batch_size=4, shuffle=True)


def shuffles_anew():
    return DataLoader(range(64), batch_size=4, shuffle=True, generator=torch.Generator().manual_seed(0))
