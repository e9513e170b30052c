from torch.utils.data import DataLoader

from . import compat
from .compat import Endless, instrument
from .readers import open_shard
from .readers.openers import parse, parse_setting

DEPTH = parse_setting("2")


class Rows(Endless):
    pass


def rows(path):
    shard = open_shard(path)  # expect: LA301
    for row in shard:
        yield parse(row)


def build(wrap):
    instrument(DataLoader, wrap)
    compat.torch_worker._worker_loop = wrap  # expect: LA101
    return DataLoader(Rows(), num_workers=2)  # expect: LA402
