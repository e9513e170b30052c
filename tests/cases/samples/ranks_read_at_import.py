"""The rank is read as the module is imported, before a training script has made its process group."""

import numpy as np
import torch.distributed as dist
from torch.utils.data import DataLoader


def place():
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


RANK, WORLD = place()  # culprit


def build(rank, world):
    readings = np.arange(72 * 3, dtype=np.float32).reshape(72, 3)
    return DataLoader(readings[rank::world], batch_size=4, shuffle=True)


def make_loader():
    return build(RANK, WORLD)


def make_healthy():
    return build(*place())
