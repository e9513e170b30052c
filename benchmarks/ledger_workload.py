"""Loaders for the ledger's benchmark. Run as a script, it prints the seconds that a bare epoch takes past its start."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

ROW, END = 512, 0


class Photos(Dataset):
    def __init__(self):
        self.files = sorted(Path("photos").iterdir())

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        with Image.open(self.files[index]) as image:
            pixels = np.array(image.convert("RGB").resize((224, 224)))
        return torch.from_numpy(pixels).permute(2, 0, 1).float() / 255, index % 10


class Packed(IterableDataset):
    """Documents of lists of tokens, as a tokenizer gives them, packed into rows."""

    def __iter__(self):
        worker, pending = get_worker_info(), []
        me, readers = (worker.id, worker.num_workers) if worker else (0, 1)
        tokens = np.memmap("tokens.bin", np.uint16, "r")[: int(os.environ["ROWS"]) * ROW]
        for start in range(300 * me, len(tokens), 300 * readers):
            pending += [*tokens[start : start + 299].tolist(), END]
            if len(pending) >= ROW:
                yield torch.tensor(pending[:ROW])
                del pending[:ROW]


def photos():
    return DataLoader(Photos(), batch_size=16, shuffle=True, num_workers=int(os.environ["WORKERS"]))


def packed():
    return DataLoader(Packed(), batch_size=16, num_workers=int(os.environ["WORKERS"]))


if __name__ == "__main__":
    for number, _ in enumerate(globals()[sys.argv[1]](), start=1):
        if number == int(sys.argv[2]):
            began = time.monotonic()
    print(time.monotonic() - began)
