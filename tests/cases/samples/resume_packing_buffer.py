"""The state names the next document but not the tokens left over from the last, so every later row is shifted."""

import torch
from torch.utils.data import IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

WIDTH = 16
DOCUMENTS = [[100 * n + at for at in range(8 + n * 5 % 14 * 2 + (n == 0))] for n in range(64)]


class Packed(IterableDataset):
    def __init__(self):
        self.next, self.tokens = 0, []

    def __iter__(self):
        while len(self.tokens) >= WIDTH or self.next < len(DOCUMENTS):
            if len(self.tokens) < WIDTH:
                self.tokens = self.tokens + DOCUMENTS[self.next]
                self.next += 1
            else:
                row, self.tokens = self.tokens[:WIDTH], self.tokens[WIDTH:]
                yield torch.tensor(row)
        self.next, self.tokens = 0, []

    def state_dict(self):
        return {"next": self.next}  # culprit

    def load_state_dict(self, state):
        self.next, self.tokens = state["next"], list(state.get("tokens", ()))


class KeptPacked(Packed):
    def state_dict(self):
        return {"next": self.next, "tokens": list(self.tokens)}


def make_loader():
    return StatefulDataLoader(Packed(), batch_size=4)


def make_healthy():
    return StatefulDataLoader(KeptPacked(), batch_size=4)
