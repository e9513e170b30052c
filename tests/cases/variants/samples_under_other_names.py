"""Stored arrays that are edited through an alias, and numbers that only look so."""
import numpy as np
import torch
from torch.utils.data import Dataset


class Clouds(Dataset):
    def __init__(self, path):
        self.clouds, self.labels = np.load(path), np.load(path + ".labels")

    def __getitem__(self, index):
        cloud, label = self.clouds[index], self.labels[index]
        cloud *= 0.9  # expect: LA501
        label -= 1  # ok
        return torch.from_numpy(cloud), label


class Tensors(Dataset):
    def __init__(self):
        self.rows = torch.rand(9, 3)

    def __getitem__(self, index):
        rows = self.rows
        row = rows[index]
        row /= 2  # expect: LA501
        return row


class Tokens(Dataset):
    def __init__(self, texts):
        self.texts = [list(text) for text in texts]

    def __getitem__(self, index):
        tokens = self.texts[index]
        tokens += ["end"]  # expect: LA501
        return tokens


class ShallowCopy(Dataset):
    def __init__(self, arrays):
        self.records = [{"xyz": each} for each in arrays]

    def __getitem__(self, index):
        record = dict(self.records[index])
        record["xyz"] += np.random.normal(size=3)  # expect: LA501
        return record


class CopiesTheEntry(Dataset):
    def __init__(self, path):
        self.clouds = np.load(path)

    def __getitem__(self, index):
        record = {"xyz": self.clouds[index], "rgb": self.clouds[index].copy()}
        record["xyz"] = record["xyz"].copy()
        record["xyz"] += np.random.normal(size=3)  # ok
        record["rgb"] += np.random.normal(size=3)  # ok
        return record


class RebindsTheEntry(Dataset):
    def __init__(self, path):
        self.clouds = np.load(path)

    def __getitem__(self, index):
        record = {"xyz": self.clouds[index]}
        record["xyz"] = record["xyz"] + np.random.normal(size=3)  # ok
        return record


class Columns(Dataset):
    def __init__(self, path):
        self.clouds = np.load(path)

    def __getitem__(self, index):
        xyz = self.clouds[index][:, :3]
        xyz -= xyz.mean(0)  # expect: LA501
        return xyz
