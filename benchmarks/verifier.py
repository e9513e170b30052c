"""What `loadaudit verify` costs."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import psutil

from benchmarks import workload
from benchmarks.measuring import LOADAUDIT, cost_of, show

CASES = Path(__file__).parent.parent / "tests" / "cases" / "runtime"
_OWN_PEAK = (
    "import atexit, resource, pathlib\nfrom loadaudit.auditor.cli import main\n"
    "atexit.register(lambda: "
    "pathlib.Path('peak').write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))\nmain()"
)
_LOOP = """
import os, time
def make():
    while True:
        start, total = time.thread_time(), 0
        for number in range(20_000):
            total += number % 7
        seconds = time.thread_time() - start
        with open("loops", "a") as file:
            print(os.getpid(), seconds, file=file)
        yield total
"""
_RANKS = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
rows, model = torch.arange(10**7), torch.nn.Linear(8, 1)
sampler = torch.utils.data.DistributedSampler(rows)
for step, batch in zip(range(410), torch.utils.data.DataLoader(rows, batch_size=8, sampler=sampler)):
    model(batch.float()).sum().backward()
    dist.all_reduce(model.weight.grad)
"""


def small_loaders(folder: Path) -> None:
    cases = [
        each
        for each in json.loads((CASES / "cases.json").read_text())
        if each["target"] == "make_loader" and "step" not in each
    ][::4]
    ratios = []
    for case in cases:
        shutil.copy(CASES / case["file"], folder)
        ours = cost_of([LOADAUDIT, "verify", "--timeout", "15", f"{case['file']}:make_loader"], folder).wall
        ratios.append(ours / cost_of([sys.executable, "-c", "import torch"], folder).wall)
    show(
        f"a small loader, over `import torch`; median of {len(cases)}",
        f"{statistics.median(ratios):.1f}x",
        "at most 3x",
    )


def resumable_loader(folder: Path) -> None:
    shutil.copy(CASES.parent / "samples" / "ok_resume_new_augmentation.py", folder)
    ours = cost_of([LOADAUDIT, "verify", "ok_resume_new_augmentation.py:make_loader"], folder, repeats=3).wall
    plain = cost_of([sys.executable, "-c", "import torch"], folder, repeats=3).wall
    show("a small loader that is also resumed, over `import torch`", f"{ours / plain:.1f}x", "at most 5x")


def starts(python: str) -> bool:
    """A version manager puts names on PATH that do not run."""
    return (
        bool(shutil.which(python))
        and not subprocess.run([python, "-c", ""], capture_output=True, check=False).returncode
    )


def tracing(folder: Path) -> None:
    """The timing run has no tracer, and the checks run has. Each appends the CPU time of its loops."""
    (folder / "loop.py").write_text(_LOOP)
    for python in filter(starts, (f"python3.{minor}" for minor in range(10, 16))):
        ratios = []
        for _ in range(3):
            (folder / "loops").unlink(missing_ok=True)
            cost_of(
                [LOADAUDIT, "verify", "--writable", ".", "--batches", 100, "--python", python, "loop.py:make"], folder
            )
            by_process: dict[str, list[float]] = {}
            for pid, seconds in map(str.split, (folder / "loops").read_text().splitlines()):
                by_process.setdefault(pid, []).append(float(seconds))
            plain, traced = (sum(each[:100]) for each in by_process.values())
            ratios.append(traced / plain)
        target = "at most 8x" if python in ("python3.10", "python3.11") else "at most 1.5x"
        show(f"the checks, on a loop of pure Python, {python}", f"{statistics.median(ratios):.2f}x", target)


def peak_of(command: list[object], folder: Path) -> tuple[float, float]:
    """The wall time, and the most memory that all its processes held together, in MB."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.4)
    return time.perf_counter() - began, peak / 2**20


def long_epochs(folder: Path) -> None:
    (folder / "ranks.py").write_text(_RANKS)
    torchrun = [LOADAUDIT.with_name("torchrun"), "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 4]
    plain = peak_of([*torchrun, "ranks.py"], folder)
    ours = peak_of([LOADAUDIT, "verify", "--output", "ranks.json", "--", *torchrun, "ranks.py"], folder)
    account = json.loads((folder / "ranks.json").read_text())["loaders"][0]["account"]
    assert account["distinct"] == 10**7 and not account["sampled"], account
    figure = f"{ours[0] - plain[0]:+.1f} s, {ours[1] - plain[1]:+.0f} MB"
    show("10 million indices on 4 ranks, over the plain run", figure, "under 15 s and 500 MB")


def overhead(folder: Path, what: str, arguments: list[int], target: str) -> None:
    """The script's own clock, with and without verify's log pass around it, in turns."""
    result = folder / "steps"
    script = [sys.executable, "workload.py", *arguments, result]
    steps: dict[bool, list[float]] = {False: [], True: []}
    for verified in (False, True) * 6:
        result.unlink(missing_ok=True)
        cost_of(
            [LOADAUDIT, "verify", "--writable", ".", "--batches", "300", "--", *script] if verified else script, folder
        )
        # The first 150 batches hold start-up and the checks pass.
        steps[verified] += map(float, result.read_text().split()[3:])
    plain, ours = (statistics.median(steps[verified]) for verified in (False, True))
    show(what, f"{ours / plain - 1:+.1%}", target)


def scaling(folder: Path) -> None:
    def run(samples: int, batches: int) -> tuple[float, float, float]:
        os.environ["SAMPLES"] = str(samples)
        cost = cost_of([sys.executable, "-c", _OWN_PEAK, "verify", "workload.py:sized", "--batches", batches], folder)
        return cost.wall, cost.megabytes, int((folder / "peak").read_text())

    small, large, longer = run(10_000, 200), run(10_000_000, 200), run(10_000_000, 2000)
    show(
        "10 million samples over 10 thousand",
        f"time {large[0] / small[0]:.2f}x, memory {large[1] / small[1]:.2f}x",
        "1x",
    )
    show(
        "ten times the batches, memory",
        f"child {longer[1] / large[1]:.2f}x, supervisor {longer[2] / large[2]:.2f}x",
        "at most 10x",
    )


def main() -> None:
    rounds = int(100_000 * 0.01 / min(timeit.repeat(lambda: workload.spin(100_000), number=1)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(workload.__file__, folder)
        overhead(folder, "timing, on a 10 ms step that waits for a device", [0, -10, 0], "at most 2%")
        overhead(folder, "timing, on a 10 ms step of pure Python", [0, rounds, 0], "at most 2%")
        overhead(folder, "hot lines, on a worker of pure Python", [rounds, 0, 1], "at most 5%")
        tracing(folder)
        scaling(folder)
        long_epochs(folder)
        resumable_loader(folder)
        small_loaders(folder)


if __name__ == "__main__":
    main()
