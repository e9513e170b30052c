"""A few integers that the supervisor and every process of a run share, at no cost per batch."""

from __future__ import annotations

import functools
import mmap
import os
import zlib

from .events.base import Reader

PROGRESS = 0
"""Changes whenever anything advances."""
BATCHES = 1
ROUND = 2
"""Counts a factory's passes over its loader."""
FLUSH = 3
"""The supervisor is about to end the run."""
ENDING = 4
"""One rank has given up waiting for training, so all stop."""
ENDLESS = 5
"""Some stream of the run has been seen to have no end."""
SAVED_STEP, HAS_SAVED, SAVES_IN_BACKGROUND = 6, 7, 8
"""The step whose weights were last taken out of the model, and whether a checkpoint has followed."""
LAST_STEP = 9
"""Of a rehearsal's run, once a rank has chosen it for all."""
_RANKS, _LOADERS, _WORKERS = 64, 509, 32
WAITING = slice(10, 10 + _RANKS)
"""A cell for each rank, set while it is inside its loader."""
_ITERATORS = WAITING.stop + _LOADERS * (1 + _WORKERS)
_DATA_LOADERS = 4093
_SIZE = _ITERATORS + 2 * _DATA_LOADERS

CHECKING, RESTING, MEASURING, PROFILING, FIXED_SEED = range(5)
"""What a loader's workers should do: run the probes, nothing, be sampled lightly or closely, or fix the seed."""


def waiting_cell(rank: int) -> int:
    return WAITING.start + rank % _RANKS


def mode_cell(reader: Reader) -> int:
    return WAITING.stop + zlib.crc32(ascii(reader[:2]).encode()) % _LOADERS * (1 + _WORKERS)


@functools.lru_cache
def fetching_cells(reader: Reader) -> range:
    """A cell for each worker of the loader, set while it fetches."""
    return range(mode_cell(reader) + 1, mode_cell(reader) + 1 + _WORKERS)


def iterator_cell(reader: Reader) -> int:
    """This cell and the next tell a DataLoader's persistent workers the number of its iteration and of its epoch."""
    return _ITERATORS + 2 * (zlib.crc32(ascii(reader.inner).encode()) % _DATA_LOADERS)


def create_flags(folder: str) -> None:
    with open(os.path.join(folder, "flags"), "wb") as file:
        file.write(bytes(8 * _SIZE))


def open_flags(folder: str) -> memoryview:
    with open(os.path.join(folder, "flags"), "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
