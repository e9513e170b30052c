"""Folders of small JPEG images. Run as a script, it reads each of them once."""

import os
import random

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self, folder: str, augments: bool) -> None:
        self.paths, self.augments = [os.path.join(folder, name) for name in sorted(os.listdir(folder))], augments

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(self.paths[index]) as file:
            image = file.convert("RGB")
        if self.augments:
            left, top = random.randrange(8), random.randrange(8)
            image = image.crop((left, top, left + 56, top + 56)).resize((64, 64))
        return (torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255 - 0.45) / 0.22, index % 10


def training() -> DataLoader:
    return DataLoader(Images("training", True), 128, shuffle=True, num_workers=int(os.environ["WORKERS"]))


def validation() -> DataLoader:
    return DataLoader(Images("validation", False), 128, num_workers=int(os.environ["WORKERS"]))


if __name__ == "__main__":
    print(sum(len(labels) for loader in (training(), validation()) for _, labels in loader))
