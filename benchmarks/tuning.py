"""`loadaudit tune` beside an exhaustive grid, on the same training scripts."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import LOADAUDIT, cost_of, show

SCRIPT = """
import json, sys, time
import numpy as np, torch
from PIL import Image

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return {length}
    def __getitem__(self, index):
        {load}
        return torch.full((4,), float(index))

def connect(worker):
    time.sleep({start})

if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)
    model(torch.ones(4)).sum().backward()
    settings = dict(num_workers={workers}) | json.loads(sys.argv[1])
    loader = torch.utils.data.DataLoader(Rows(), batch_size=4, worker_init_fn=connect, **settings)
    began = time.perf_counter()
    for epoch in range({epochs}):
        for batch in loader:
            model(batch).sum().backward()
            time.sleep(0.01)
    print(time.perf_counter() - began)
"""
WORKLOADS = {
    "waiting": {"length": 800, "load": "time.sleep(0.01)", "start": 0, "workers": 1, "epochs": 1},
    "JPEG decoding": {"length": 800, "load": "Image.open('photo.jpg').load()", "start": 0, "workers": 0, "epochs": 1},
    "slow starts": {"length": 80, "load": "time.sleep(0.004)", "start": 0.4, "workers": 2, "epochs": 8},
}
GRID = [{"num_workers": 0}] + [
    {"num_workers": workers, "prefetch_factor": factor, "persistent_workers": kept}
    for workers, factor, kept in itertools.product((1, 2, 3, 4, 6, 8), (2, 8), (False, True))
]


def seconds_of(settings: dict, folder: Path) -> float:
    command = [sys.executable, "-W", "ignore", "train.py", json.dumps(settings)]
    return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


def compare(name: str, folder: Path) -> None:
    (folder / "train.py").write_text(SCRIPT.format(**WORKLOADS[name]))
    cost = cost_of([LOADAUDIT, "tune", "--output", "tuned.json", "--", sys.executable, "train.py", "{}"], folder)
    tuning = json.loads((folder / "tuned.json").read_text())["loaders"][0]["tuning"]
    began = time.perf_counter()
    best = min(GRID, key=lambda settings: seconds_of(settings, folder))
    grid_wall = time.perf_counter() - began
    turns = [[seconds_of(each, folder) for each in ({}, tuning["settings"], best)] for _ in range(2)]
    before, ours, theirs = map(statistics.fmean, zip(*turns, strict=True))
    show(f"{name}: settings", json.dumps(tuning["settings"]))
    show(f"{name}: speed, of the grid's best", f"{theirs / ours:.0%}", "at least 90%")
    show(f"{name}: time, of the grid's", f"{cost.wall / grid_wall:.0%} ({cost.wall:.0f} s)", "at most 25%")
    show(f"{name}: gain, claimed and rerun", f"{tuning['speedup'] or 1:.2f}x, {before / ours:.2f}x", "within 10%")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pixels = np.random.default_rng(0).integers(0, 255, (600, 600, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(os.path.join(scratch, "photo.jpg"))
        for name in sys.argv[1:] or WORKLOADS:
            compare(name, Path(scratch))


if __name__ == "__main__":
    main()
