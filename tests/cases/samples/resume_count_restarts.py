"""The count of batches starts from zero after a resume, so the first resume is right and the second goes back."""

import torch
from torch.utils.data import DataLoader

ROWS = torch.arange(96 * 3, dtype=torch.float32).view(96, 3)


class Resumable:
    def __init__(self):
        self.epoch = self.done = self.skip = 0

    def count_from(self, skipped):
        self.done = 0  # culprit

    def __iter__(self):
        skip, self.skip = self.skip, 0
        self.count_from(skip)
        order = torch.randperm(len(ROWS), generator=torch.Generator().manual_seed(self.epoch)).tolist()
        for batch in DataLoader(ROWS, batch_size=4, sampler=order[4 * skip :]):
            self.done += 1
            yield batch
        self.epoch, self.done = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "done": self.done}

    def load_state_dict(self, state):
        self.epoch, self.done, self.skip = state["epoch"], state["done"], state["done"]


class Counting(Resumable):
    def count_from(self, skipped):
        self.done = skipped


def make_loader():
    return Resumable()


def make_healthy():
    return Counting()
