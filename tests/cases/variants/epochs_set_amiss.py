"""`set_epoch` on the wrong object, by the wrong caller, or too late."""
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler
from tqdm import tqdm


def on_the_dataset(rows, net):
    batches = DataLoader(rows, sampler=DistributedSampler(rows))  # expect: LA404
    for epoch in range(9):
        batches.dataset.set_epoch(epoch)
        for batch in batches:
            net(batch).backward()


def on_the_loader(rows, net):
    batches = DataLoader(rows, sampler=DistributedSampler(rows))  # expect: LA404
    for epoch in range(9):
        if hasattr(batches, "set_epoch"):
            batches.set_epoch(epoch)
        for batch in batches:
            net(batch).backward()


def through_the_batch_sampler(rows, net):
    batches = DataLoader(rows, batch_sampler=BatchSampler(DistributedSampler(rows), 4, False))  # ok
    for epoch in range(9):
        batches.batch_sampler.sampler.set_epoch(epoch)
        for batch in batches:
            net(batch).backward()


class TellsItsModel:
    def __init__(self, rows, net):
        self.net = net
        self.batches = DataLoader(rows, sampler=DistributedSampler(rows))  # expect: LA404

    def fit(self):
        for epoch in range(9):
            self.net.set_epoch(epoch)
            for batch in self.batches:
                self.net(batch).backward()


def _either(rows):
    return DataLoader(rows, sampler=DistributedSampler(rows))  # expect: LA404


def on_the_other_loader(rows, checks, net):
    training, checking = _either(rows), _either(checks)
    for epoch in range(9):
        checking.sampler.set_epoch(epoch)
        for batch in training:
            net(batch).backward()


def _both(rows):
    return DataLoader(rows, sampler=DistributedSampler(rows))  # ok


def on_the_training_loader(rows, checks, net):
    training, checking = _both(rows), _both(checks)
    for epoch in range(9):
        training.sampler.set_epoch(epoch)
        for batch in training:
            net(batch).backward()
        for batch in checking:
            net(batch)


def after_the_epoch(rows, net):
    order = DistributedSampler(rows)  # expect: LA404
    batches = DataLoader(rows, sampler=order)
    for epoch in range(9):
        for batch in batches:
            net(batch).backward()
        order.set_epoch(epoch)


def for_the_next_epoch(rows, net):
    order = DistributedSampler(rows)  # ok
    batches = DataLoader(rows, sampler=order)
    for epoch in range(9):
        for batch in batches:
            net(batch).backward()
        order.set_epoch(epoch + 1)


def after_enumerate(rows, net):
    order = DistributedSampler(rows)  # expect: LA404
    batches = DataLoader(rows, sampler=order, num_workers=2)
    for epoch in range(9):
        numbered = enumerate(batches)
        order.set_epoch(epoch)
        for _, batch in numbered:
            net(batch).backward()


def after_a_progress_bar(rows, net):
    order = DistributedSampler(rows)  # ok
    batches = DataLoader(rows, sampler=order, num_workers=2)
    for epoch in range(9):
        bar = tqdm(batches)
        order.set_epoch(epoch)
        for batch in bar:
            net(batch).backward()


def after_iter_with_no_workers(rows, net):
    order = DistributedSampler(rows)  # ok
    batches = DataLoader(rows, sampler=order)
    for epoch in range(9):
        started = iter(batches)
        order.set_epoch(epoch)
        for batch in started:
            net(batch).backward()
