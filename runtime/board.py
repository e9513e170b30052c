"""A few integers that the supervisor and every process of a run share, at no cost per batch."""

from __future__ import annotations

import mmap
import os

PROGRESS = 0
"""Changes whenever anything advances."""
BATCHES = 1
PROBING = 2
MEASURING = 3
"""Set in steady state, so that the samplers leave start-up out."""
REPLAYED = 4
"""Set for good once a replayed batch has been trained on."""
PASS = 5
FLUSH = 6
"""The supervisor is about to end the run."""
WAITING = 8
"""The first of the ranks' slots, each set while that rank is inside its loader."""
RANK_SLOTS = 56


def create_board(folder: str) -> None:
    with open(os.path.join(folder, "board"), "wb") as file:
        file.write(bytes(8 * (WAITING + RANK_SLOTS)))


def open_board(folder: str) -> memoryview:
    with open(os.path.join(folder, "board"), "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
