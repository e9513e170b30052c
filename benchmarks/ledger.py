"""What recording and comparing every sample costs."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import show
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.supervisor import Watch
from loadaudit.runtime.events.run import Activity, EpochEnded
from loadaudit.runtime.plan import LEDGER, Pass, Task

WORKLOAD = "ledger_workload.py"
_PHOTOS, _ROWS, _ROUNDS = 1200, 20_000, 3


def write_data(folder: Path) -> None:
    dice = np.random.default_rng(0)
    (folder / "photos").mkdir()
    for number in range(_PHOTOS):
        coarse = Image.fromarray(dice.integers(256, size=(48, 64, 3), dtype=np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(folder / "photos" / f"{number}.jpg", quality=90)
    dice.integers(1, 50_000, size=10 * _ROWS * 512, dtype=np.uint16).tofile(folder / "tokens.bin")


def one_epoch(name: str, batches: int, tasks: tuple[Task, ...] = ()):
    """`batches` under the probes, and the rest of the epoch drawn on."""
    runner = Runner(Request(batches, f"{WORKLOAD}:{name}"), Watch(600), SettingsFinder())
    plan = runner.plans.factory_checks()
    plan = plan._replace(passes=(Pass.CHECKS, Pass.DRAW_ON), probes=(LEDGER, "Readers"), tasks=tasks, epochs=1)
    return runner, runner.supervise(plan)


def drawing_on(what: str, name: str, batches: int, workers: int) -> None:
    os.environ.update(WORKERS=str(workers), ROWS=str(_ROWS))
    ratios = []
    for _ in range(_ROUNDS):
        bare = subprocess.run([sys.executable, WORKLOAD, name, str(batches + 1)], capture_output=True, check=True)
        _, run = one_epoch(name, batches)
        began = next(each.time for each in run.of(Activity) if each.doing == "draw-on")
        (ended,) = run.of(EpochEnded)
        assert ended.complete
        ratios.append((ended.time - began) / float(bare.stdout))
    show(
        f"drawing on, {what}, {workers} workers, over the bare epoch",
        f"{statistics.median(ratios):.2f}x",
        "at most 1.2x",
    )


def scaling() -> None:
    """The epoch, a single reader's read of it, and the comparison."""
    costs = []
    for rows in (_ROWS, 10 * _ROWS):
        os.environ.update(WORKERS="2", ROWS=str(rows))
        began, report = time.monotonic(), Report()
        runner, run = one_epoch("packed", rows // 16 // 20, (Task.ONE_READER,))
        tracemalloc.start()
        runner.judge([run], report)
        costs.append((time.monotonic() - began, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
        assert report.loaders[0].account.whole_epoch and not report.findings
    show("ten times the packed rows, time", f"{costs[1][0] / costs[0][0]:.1f}x", "at most 10x")
    show("the comparison's peak memory", f"{costs[0][1]:.0f} MB and {costs[1][1]:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(Path(__file__).with_name(WORKLOAD), folder)
        write_data(folder)
        os.chdir(folder)
        for workers in (0, 2):
            drawing_on("JPEG images", "photos", 4, workers)
            drawing_on("packed tokens", "packed", 60, workers)
        scaling()


if __name__ == "__main__":
    main()
