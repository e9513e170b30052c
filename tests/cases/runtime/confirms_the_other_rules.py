"""One small loader for each rule that no other case confirms."""
import itertools
import queue
import threading

from torch.utils.data import DataLoader, Dataset, DistributedSampler

HERE = __file__
OPENED = []


def parsed(row):
    try:
        return 1 / row
    finally:
        return 0


def cancels_errors():
    for row in range(8):
        yield parsed(row % 2)


def fill(outbox):
    for row in range(3, -1, -1):
        outbox.put(divmod(1, row))
    outbox.put(None)


def loses_its_thread():
    outbox = queue.Queue()
    threading.Thread(target=fill, args=(outbox,), daemon=True).start()
    while (batch := outbox.get()) is not None:
        yield batch


class Tracked:
    def __init__(self, stream):
        OPENED.append(stream)


def skips_streams():
    for number in range(8):
        stream = open(HERE, "rb")
        Tracked(stream)
        if number % 2:
            continue
        yield len(stream.readline())
        stream.close()


def reads_twice():
    first, second = itertools.tee(open(HERE, "rb") for _ in range(8))
    for one, other in zip(first, second):
        whole = one.read()
        rest = other.read()
        other.close()
        yield len(whole), len(rest)


def never_sets_the_epoch():
    rows = list(range(16))
    loader = DataLoader(rows, batch_size=4, sampler=DistributedSampler(rows, num_replicas=2, rank=0))
    for _ in range(2):
        for batch in loader:
            yield batch


def leaves_the_epoch_to_its_caller():
    rows = list(range(16))
    return DataLoader(rows, batch_size=4, sampler=DistributedSampler(rows, num_replicas=2, rank=0))


class Frames(Dataset):
    epoch = 0

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return index + 8 * self.epoch


def changes_the_epoch_too_late():
    frames = Frames()
    loader = DataLoader(frames, batch_size=4, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        frames.epoch = epoch
        for batch in loader:
            yield batch
