"""The loader counts its own epochs but saves only the batch, so a resume in epoch two follows epoch one's order."""

import random

from torch.utils.data import default_collate

PAIRS = [{"question": f"what follows {n}?", "answer": str(n + 1)} for n in range(96)]


class Shuffled:
    def __init__(self):
        self.epoch = self.done = self.skip = 0

    def __iter__(self):
        self.done, self.skip = self.skip, 0
        pairs = random.Random(self.epoch).sample(PAIRS, len(PAIRS))
        for start in range(4 * self.done, len(pairs), 4):
            self.done += 1
            yield default_collate(pairs[start : start + 4])
        self.epoch, self.done = self.epoch + 1, 0

    def state_dict(self):
        return {"done": self.done}  # culprit

    def load_state_dict(self, state):
        self.epoch = state.get("epoch", 0)
        self.done = self.skip = state["done"]


class Dated(Shuffled):
    def state_dict(self):
        return {"done": self.done, "epoch": self.epoch}


def make_loader():
    return Shuffled()


def make_healthy():
    return Dated()
