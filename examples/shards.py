"""A small loader with three faults and one slow line, for `make demo`."""

import json
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torch.utils.data._utils import worker

FOLDER = tempfile.TemporaryDirectory()


def write_shards():
    paths = [Path(FOLDER.name, f"{number}.jsonl") for number in range(4)]
    for number, path in enumerate(paths):
        rows = [{"lable" if row % 16 == 0 else "label": number * 64 + row} for row in range(64)]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return paths


def fetch_image(label):
    time.sleep(0.008)
    return torch.full((3, 8, 8), float(label))


class Shards(IterableDataset):
    def __init__(self, paths):
        self.paths, self.opened = paths, []

    def __iter__(self):
        me = get_worker_info()
        for path in self.paths[me.id :: me.num_workers]:
            stream = open(path)
            yield from self.samples(stream)
            stream.close()

    def samples(self, stream):
        self.opened.append(stream)
        for line in stream:
            try:
                label = json.loads(line)["label"]
            except Exception:
                continue
            yield fetch_image(label), label


def traced_loop(*arguments, stock=worker._worker_loop):
    return stock(*arguments)


def make_loader():
    worker._worker_loop = traced_loop
    return DataLoader(Shards(write_shards()), batch_size=4, num_workers=2, persistent_workers=True)


def train_step(batch):
    time.sleep(0.005)
