from torch.utils.data import Dataset, IterableDataset

from . import parts
from .parts import HasDice, HasLazyStore, HasStore, Retries, Splits


class Scans(HasStore, HasDice, Dataset):
    def __init__(self, path):
        self.open_store(path)
        self.make_dice()

    def __getitem__(self, index):
        return self.store["scans"][index] + self.dice.normal()


class LazyScans(HasLazyStore, Dataset):
    def __init__(self, path):
        self.path, self._store = path, None

    def __getitem__(self, index):
        return self.store["scans"][index]


class Pictures(Retries, Dataset):
    def read(self, index):
        return self.blobs[index].decode()


class Noisy(Dataset):
    def __init__(self, rows):
        self.rows, self.steps = rows, parts.Chain(abs, parts.Noise())

    def __getitem__(self, index):
        return self.steps(self.rows[index])


class Cursor:
    def __init__(self, rows):
        self.rows, self.at = rows, 0

    def __next__(self):
        self.at += 1
        if self.at > len(self.rows):
            raise StopIteration
        return self.rows[self.at - 1]


class AllRows(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return Cursor(self.rows)


class OwnRows(Splits, AllRows):
    def __iter__(self):
        return Cursor(self.mine(self.rows))
