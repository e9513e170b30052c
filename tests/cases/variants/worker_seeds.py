"""Worker seeds that no epoch changes, and those that one does."""
import argparse
import os
import random
import time
from functools import partial

import imgaug.augmenters as iaa
import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset


def from_the_command_line(rows):
    options = argparse.ArgumentParser().parse_args()

    def start(worker):
        random.seed(options.seed + worker)  # expect: LA403

    return DataLoader(rows, num_workers=2, worker_init_fn=start, multiprocessing_context="fork")


def _rank():
    if not dist.is_initialized():
        return 0, 1
    return dist.get_rank(), dist.get_world_size()


def _by_rank(worker, workers, rank, seed):
    mixed = workers * rank + worker + seed
    np.random.seed(mixed)  # expect: LA403


def by_rank(rows, config):
    rank, _ = _rank()
    start = partial(_by_rank, workers=config.workers, rank=rank, seed=config.seed)
    return DataLoader(rows, num_workers=2, worker_init_fn=start)


def _from_the_environment(worker):
    torch.manual_seed(int(os.environ["RANK"]) * 100 + worker)  # expect: LA403


def from_the_environment(rows):
    return DataLoader(rows, num_workers=2, worker_init_fn=_from_the_environment)


def _seeder(base):
    def start(worker):
        random.seed(base + worker)  # expect: LA403

    return start


def from_a_factory(rows, config):
    start = _seeder(config.seed)
    return DataLoader(rows, num_workers=2, worker_init_fn=start, multiprocessing_context="fork")


def _short_seeder(base):
    return lambda worker: random.seed(base + worker)  # expect: LA403


def from_a_factory_of_lambdas(rows):
    return DataLoader(rows, num_workers=2, worker_init_fn=_short_seeder(7), multiprocessing_context="fork")


def _epoch_seeder(base):
    def start(worker):
        random.seed(base + worker)  # ok

    return start


def from_a_factory_each_epoch(rows, step):
    for epoch in range(9):
        start = _epoch_seeder(100 * epoch)
        for batch in DataLoader(rows, num_workers=2, worker_init_fn=start, multiprocessing_context="fork"):
            step(batch)


class Seeder:
    def __init__(self, base):
        self.base = base

    def __call__(self, worker):
        random.seed(self.base + worker)  # expect: LA403


def from_an_object(rows, config):
    return DataLoader(rows, num_workers=2, worker_init_fn=Seeder(config.seed))


def _given(worker, given):
    random.seed(given + worker)  # ok


def for_one_epoch(rows, number):
    return DataLoader(rows, num_workers=2, worker_init_fn=partial(_given, given=number))


def _given_once(worker, given):
    random.seed(given + worker)  # expect: LA403


def for_all_epochs(rows, number, step):
    batches = DataLoader(rows, num_workers=2, worker_init_fn=partial(_given_once, given=number))
    for _ in range(9):
        for batch in batches:
            step(batch)


class Job:
    def __init__(self, rows):
        self.round = 0
        self.batches = DataLoader(rows, num_workers=2, worker_init_fn=self.start_worker)

    def start_worker(self, worker):
        random.seed(100 * self.round + worker)  # ok

    def fit(self, step):
        for number in range(9):
            self.round = number
            for batch in self.batches:
                step(batch)


def _by_state(worker, state):
    random.seed(state.lap * 100 + worker)  # ok


def by_state(rows, state, step):
    batches = DataLoader(rows, num_workers=2, worker_init_fn=partial(_by_state, state=state))
    for _ in range(9):
        state.lap += 1
        for batch in batches:
            step(batch)


def _by_clock(worker):
    np.random.seed(int(time.time()) + worker)  # ok


def _by_torch(worker):
    np.random.seed(torch.utils.data.get_worker_info().seed % 2**32)  # ok


def _persistent(worker, config):
    random.seed(config.seed + worker)  # ok


def healthy(rows, config):
    return [
        DataLoader(rows, num_workers=2, worker_init_fn=_by_clock),
        DataLoader(rows, num_workers=2, worker_init_fn=_by_torch),
        DataLoader(rows, num_workers=2, worker_init_fn=partial(_persistent, config=config), persistent_workers=True),
    ]


def _for_evaluation(worker, config):
    random.seed(config.seed + worker)  # ok


@torch.no_grad()
def evaluate(rows, config, net):
    for batch in DataLoader(rows, num_workers=2, worker_init_fn=partial(_for_evaluation, config=config)):
        net(batch)


class Roughened(Dataset):
    def __init__(self):
        self.roughen = iaa.Sequential([iaa.Fliplr(0.5), iaa.Dropout(0.1)])  # expect: LA403
        self.shrink = iaa.Sequential([iaa.Resize(32)])  # ok

    def __getitem__(self, index):
        return self.shrink(image=self.roughen.augment_image(self.photos[index]))


class Noisy(Dataset):
    def __getitem__(self, index):
        return index + np.random.rand()


def _seeds_another_library(worker):
    random.seed(worker)  # ok


def _seeds_its_library(worker):
    np.random.seed(worker)  # expect: LA403


def noisy():
    yield DataLoader(Noisy(), num_workers=2, worker_init_fn=_seeds_another_library)
    yield DataLoader(Noisy(), num_workers=2, worker_init_fn=_seeds_its_library)


def _if_given(worker, given):
    if given is not None:
        random.seed(given + worker)  # expect: LA403


def _if_ever_given(worker, given):
    if given is not None:
        random.seed(1000 * dist.get_rank() + given + worker)  # ok


def on_request(rows, options):
    start = partial(_if_given, given=7 if options.repeatable else None)
    yield DataLoader(rows, num_workers=2, worker_init_fn=start, persistent_workers=options.get("keep", False))
    yield DataLoader(rows, num_workers=2, worker_init_fn=partial(_if_ever_given, given=None))


def _beside_a_teacher(worker):
    random.seed(5)  # expect: LA403


def distil(rows, teacher, student):
    def learn(batch):
        student(batch, teacher(batch)).backward()

    teacher.eval()
    batches = iter(DataLoader(rows, num_workers=2, worker_init_fn=_beside_a_teacher))
    learn(next(batches))
