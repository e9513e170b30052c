from torch.utils.data import IterableDataset as Stream
from torch.utils.data._utils import worker as torch_worker


class Endless(Stream):
    def __iter__(self):
        yield from self.rows


def instrument(cls, wrap):
    cls.__iter__ = wrap(cls.__iter__)  # expect: LA101
