"""The state is the sampler's position, which runs ahead of training by all the batches that workers prefetch."""

import torch
from torch.utils.data import DataLoader, Sampler

CUTS = [{"cut": f"recording-{n:03}", "features": torch.full((6,), n / 10)} for n in range(120)]


class Cursor(Sampler):
    def __init__(self):
        self.start = self.issued = 0

    def __iter__(self):
        self.issued, self.start = self.start, 0
        while self.issued < len(CUTS):
            self.issued += 4
            yield list(range(self.issued - 4, self.issued))


class Loader(DataLoader):
    def __init__(self):
        super().__init__(CUTS, batch_sampler=Cursor(), num_workers=2)
        self.delivered = 0

    def __iter__(self):
        self.delivered = self.batch_sampler.start
        for batch in super().__iter__():
            self.delivered += len(batch["cut"])
            yield batch

    def state_dict(self):
        return {"position": self.batch_sampler.issued}  # culprit

    def load_state_dict(self, state):
        self.batch_sampler.start = self.batch_sampler.issued = self.delivered = state["position"]


class DeliveredLoader(Loader):
    def state_dict(self):
        return {"position": self.delivered}


def make_loader():
    return Loader()


def make_healthy():
    return DeliveredLoader()
