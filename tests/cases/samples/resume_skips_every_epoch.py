"""The offset from a resume is never cleared, so the resumed epoch is right and all later ones lose their start."""

import torch
from torch.utils.data import DataLoader

FRAMES = [(torch.full((3, 2), float(n)), n % 5) for n in range(96)]


class Offset:
    def __init__(self):
        self.offset = self.position = 0

    def first_row(self):
        return self.offset  # culprit

    def __iter__(self):
        self.position = self.first_row()
        for batch in DataLoader(FRAMES, batch_size=4, sampler=range(self.position, len(FRAMES))):
            self.position += 4
            yield batch

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.offset = self.position = state["position"]


class OffsetOnce(Offset):
    def first_row(self):
        offset, self.offset = self.offset, 0
        return offset


def make_loader():
    return Offset()


def make_healthy():
    return OffsetOnce()
