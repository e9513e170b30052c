"""Streams that know their worker, and split their samples by it or not."""
import logging
import random

from torch.utils.data import DataLoader, IterableDataset, get_worker_info


def _worker():
    info = get_worker_info()
    if info is None:
        return 0, 1
    return info.id, info.num_workers


class Logs(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        number = info.id if info else 0
        if number == 0:
            logging.info("worker %d starts", number)
        for row in range(99):
            yield {"row": row, "worker": number}


class Shuffles(IterableDataset):
    def __iter__(self):
        number, _ = _worker()
        rows = list(range(99))
        random.Random(7 + number).shuffle(rows)
        yield from rows


class ForgetsItsShare(IterableDataset):
    def __iter__(self):
        number, count = _worker()
        rows = list(range(99))
        share = rows[number::count]
        logging.info("%d rows", len(share))
        yield from rows


class Slices(IterableDataset):
    def __iter__(self):
        number, count = _worker()
        yield from list(range(99))[number::count]


class Skips(IterableDataset):
    def _is_mine(self, row):
        return row % self.count == self.number

    def __iter__(self):
        self.number, self.count = _worker()
        for row in range(99):
            if self._is_mine(row):
                yield row


class ReadsItsOwnFile(IterableDataset):
    def __iter__(self):
        with open(f"part{get_worker_info().id}.txt") as lines:
            yield from lines


class RefusesWorkers(IterableDataset):
    def __iter__(self):
        if get_worker_info() is not None:
            raise ValueError("no workers")
        yield from range(99)


class Policy:
    def wants(self, row):
        return True


class ByWorker(Policy):
    def wants(self, row):
        info = get_worker_info()
        return row % info.num_workers == info.id


class Filtered(IterableDataset):
    def __init__(self, policy):
        self.policy = policy

    def __iter__(self):
        for row in range(99):
            if self.policy.wants(row):
                yield row


class Source:
    def __iter__(self):
        yield from range(99)


class SplitSource(Source):
    def __iter__(self):
        info = get_worker_info()
        yield from range(info.id, 99, info.num_workers)


class Relayed(IterableDataset):
    def __init__(self, source: Source):
        self.source = source

    def __iter__(self):
        yield from self.source


def loaders(policy, source: Source):
    yield DataLoader(Logs(), num_workers=2)  # expect: LA402
    yield DataLoader(Shuffles(), num_workers=2)  # expect: LA402
    yield DataLoader(ForgetsItsShare(), num_workers=2)  # expect: LA402
    yield DataLoader(Slices(), num_workers=2)  # ok
    yield DataLoader(Skips(), num_workers=2)  # ok
    yield DataLoader(ReadsItsOwnFile(), num_workers=2)  # ok
    yield DataLoader(RefusesWorkers(), num_workers=2)  # ok
    yield DataLoader(Filtered(policy), num_workers=2)  # ok
    yield DataLoader(Filtered(Policy()), num_workers=2)  # expect: LA402
    yield DataLoader(Relayed(source), num_workers=2)  # ok
