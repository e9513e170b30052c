"""What the exact comparison of two splits costs, beside reading them once."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import LOADAUDIT, cost_of, show

WORKLOAD = "splits_workload.py"
_TRAINING, _VALIDATION, _COPIES = 90_000, 10_000, 123


def write_images(folder: Path) -> None:
    dice = np.random.default_rng(0)
    for split, count in (("training", _TRAINING), ("validation", _VALIDATION - _COPIES)):
        (folder / split).mkdir()
        for number in range(count):
            coarse = Image.fromarray(dice.integers(256, size=(8, 8, 3), dtype=np.uint8))
            coarse.resize((64, 64), Image.Resampling.BICUBIC).save(folder / split / f"{number}.jpg")
    for number in range(_COPIES):
        shutil.copyfile(folder / "training" / f"{700 * number}.jpg", folder / "validation" / f"copy-{number}.jpg")


def measure(folder: Path, workers: int) -> None:
    os.environ["WORKERS"] = str(workers)
    floor = cost_of([sys.executable, WORKLOAD], folder)
    targets = [f"{WORKLOAD}:training", f"{WORKLOAD}:validation"]
    scan = cost_of([LOADAUDIT, "verify", "--scan", "--output", "scan.json", *targets], folder)
    (finding,) = json.loads((folder / "scan.json").read_text())["findings"]
    assert finding["evidence"][0].startswith(f"{_COPIES} of {_VALIDATION:,} "), finding["evidence"]
    figure = f"{scan.wall / floor.wall:.2f}x ({scan.wall:.0f} s), CPU {scan.cpu / floor.cpu:.2f}x"
    show(f"--scan of 100,000 images, {workers} workers, over one read", figure, "at most 1.2x")
    show("its largest process, and that of the read", f"{scan.megabytes:.0f} MB and {floor.megabytes:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(Path(__file__).with_name(WORKLOAD), folder)
        write_images(folder)
        for workers in (2, 0):
            measure(folder, workers)


if __name__ == "__main__":
    main()
