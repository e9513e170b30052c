"""h5py, which opens its files from native code."""
import os
import tempfile

import h5py
import numpy as np
from torch.utils.data import DataLoader, Dataset

FOLDER = tempfile.TemporaryDirectory()
ROWS = 128


class Volumes(Dataset):
    def __init__(self):
        self.paths = [os.path.join(FOLDER.name, f"{number}.h5") for number in range(ROWS)]
        for number, path in enumerate(self.paths):
            with h5py.File(path, "w") as file:
                file["volume"] = np.full((8, 8), number)
        self.first, self.views = None, []

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        self.first = self.first or h5py.File(self.paths[0], "r")
        with h5py.File(self.paths[index], "r") as file:
            return file["volume"][:] - self.first["volume"][:]


class KeepsViews(Volumes):
    def __getitem__(self, index):
        view = h5py.File(self.paths[index], "r")["volume"]  # culprit
        self.views.append(view)
        return view[:]


def healthy():
    return DataLoader(Volumes(), batch_size=4, shuffle=True, num_workers=2)


def faulty():
    return DataLoader(KeepsViews(), batch_size=4, shuffle=True, num_workers=2)
