"""A dataset that ends its epoch early, and one that never gives up on a lost disk."""
import logging
import time
from pathlib import Path

from torch.utils.data import DataLoader, Dataset

HERE = __file__


class Captions(Dataset):
    rows = ["a", "b", "c", "d", None, "f", "g", "h"]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        if self.rows[index] is None:
            raise StopIteration
        return self.rows[index]


def stops_in_getitem():
    return DataLoader(Captions(), batch_size=2)


class Clips(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        while True:
            try:
                return Path(f"{HERE}.lost/{index}").read_bytes()
            except Exception:
                logging.debug("clip %d is unreadable", index)
                index = (index + 1) % len(self)
                time.sleep(0.01)


def retries_for_ever():
    return DataLoader(Clips(), batch_size=2)
