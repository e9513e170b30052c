"""Samplers that travel far from where they are built."""
import lightning
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler
from tqdm import tqdm


def _stale_loader(dataset, shuffle):
    sampler = DistributedSampler(dataset, shuffle=shuffle)  # expect: LA404
    return DataLoader(dataset, sampler=sampler)


def _loader_and_sampler(dataset):
    sampler = DistributedSampler(dataset)  # ok
    return DataLoader(dataset, sampler=sampler), sampler


def _ordered_loader(dataset, shuffle):
    return DataLoader(dataset, sampler=DistributedSampler(dataset, shuffle=shuffle))  # ok


def stale(dataset, step):
    loader = _stale_loader(dataset, True)
    for epoch in range(9):
        for number, batch in enumerate(tqdm(loader)):
            step(batch)


def advancing(dataset, step):
    loader, sampler = _loader_and_sampler(dataset)
    checks = _ordered_loader(dataset, False)
    for epoch in range(9):
        sampler.set_epoch(epoch)
        for batch in loader:
            step(batch)
        for batch in checks:
            step(batch)


class Trainer:
    def __init__(self, loader):
        self.loader = loader

    def _epoch(self):
        for batch in self.loader:
            self.step(batch).backward()

    def fit(self):
        for _ in range(9):
            self._epoch()


class CarefulTrainer(Trainer):
    def _epoch(self):
        self.epoch += 1
        if hasattr(self.loader.sampler, "set_epoch"):
            self.loader.sampler.set_epoch(self.epoch)
        super()._epoch()


def to_a_trainer(dataset):
    Trainer(DataLoader(dataset, sampler=DistributedSampler(dataset))).fit()  # expect: LA404


def to_a_careful_trainer(dataset):
    CarefulTrainer(DataLoader(dataset, sampler=DistributedSampler(dataset))).fit()  # ok


def _cycle(loader):
    while True:
        yield from loader


def cycled(dataset):
    batches = BatchSampler(DistributedSampler(dataset), 4, False)  # expect: LA404
    return _cycle(DataLoader(dataset, batch_sampler=batches))


def one_long_pass(dataset, step):
    batches = iter(DataLoader(dataset, sampler=DistributedSampler(dataset)))  # ok
    for _ in range(9):
        step(next(batches))


@torch.no_grad()
def _evaluate(model, loader):
    for batch in loader:
        model(batch)


def only_the_checks_lack_it(model, train, checks):
    order = DistributedSampler(train)  # ok
    loader = DataLoader(train, sampler=order)
    others = DataLoader(checks, sampler=DistributedSampler(checks))  # ok
    for epoch in range(9):
        order.set_epoch(epoch)
        for batch in loader:
            model(batch).backward()
        _evaluate(model, others)


def set_on_the_wrong_one(model, train, checks):
    loader = DataLoader(train, sampler=DistributedSampler(train))  # expect: LA404
    other = DistributedSampler(checks, shuffle=False)
    for epoch in range(9):
        other.set_epoch(epoch)
        for batch in loader:
            model(batch).backward()


def seeded_each_epoch(dataset, step):
    for epoch in range(9):
        for batch in DataLoader(dataset, sampler=DistributedSampler(dataset, seed=epoch)):  # ok
            step(batch)


class Data(lightning.LightningDataModule):
    def train_dataloader(self):
        return DataLoader(self.dataset, sampler=DistributedSampler(self.dataset))  # ok
