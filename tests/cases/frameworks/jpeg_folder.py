"""PIL over a folder of JPEGs. `Image.open` keeps its file open until the pixels are read."""
import pathlib
import random
import tempfile

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

FOLDER = tempfile.TemporaryDirectory()


class Photos(Dataset):
    def __init__(self):
        for number in range(160):
            Image.new("RGB", (96, 96), (number, 0, 0)).save(f"{FOLDER.name}/{number}.jpg")
        self.paths = sorted(pathlib.Path(FOLDER.name).glob("*.jpg"))
        self.headers = {}

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        return np.array(image.rotate(random.uniform(-9, 9)).resize((32, 32)))


class KeepsHeaders(Photos):
    def __getitem__(self, index):
        self.headers[index] = Image.open(self.paths[index])  # culprit
        return super().__getitem__(index)


def healthy():
    return DataLoader(Photos(), batch_size=4, shuffle=True, num_workers=2)


def faulty():
    return DataLoader(KeepsHeaders(), batch_size=4, shuffle=True, num_workers=2)
