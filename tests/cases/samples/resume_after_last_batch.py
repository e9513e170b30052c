"""A state saved on an epoch's last batch moves to the next epoch but keeps its position, so that epoch is skipped."""

import torch

PASSAGES = [f"passage {n}" for n in range(200)]
BATCHES = 16


class Windows:
    """Each epoch is a new draw of 64 of the passages."""

    def __init__(self):
        self.epoch = self.done = self.skip = 0

    def __iter__(self):
        self.done, self.skip = self.skip, 0
        order = torch.randperm(len(PASSAGES), generator=torch.Generator().manual_seed(self.epoch))
        for indices in order.split(4)[self.done : BATCHES]:
            self.done += 1
            yield {"text": [PASSAGES[index] for index in indices]}
        self.epoch, self.done = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch + self.done // BATCHES, "done": self.done}  # culprit

    def load_state_dict(self, state):
        self.epoch, self.done, self.skip = state["epoch"], state["done"], state["done"]


class RollingWindows(Windows):
    def state_dict(self):
        return {"epoch": self.epoch + self.done // BATCHES, "done": self.done % BATCHES}


def make_loader():
    return Windows()


def make_healthy():
    return RollingWindows()
