"""What `loadaudit verify` costs."""

import json
import os
import shutil
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

from benchmarks import workload
from benchmarks.measuring import LOADAUDIT, cost_of, show

CASES = Path(__file__).parent.parent / "tests" / "cases" / "runtime"
_OWN_PEAK = (
    "import atexit, resource, pathlib\nfrom loadaudit.auditor.cli import main\n"
    "atexit.register(lambda: "
    "pathlib.Path('peak').write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))\nmain()"
)


def small_loaders(folder: Path) -> None:
    cases = [
        each
        for each in json.loads((CASES / "cases.json").read_text())
        if each["target"] == "make_loader" and "step" not in each
    ]
    ratios = []
    for case in cases:
        shutil.copy(CASES / case["file"], folder)
        ours = cost_of([LOADAUDIT, "verify", "--timeout", "15", f"{case['file']}:make_loader"], folder).wall
        ratios.append(ours / cost_of([sys.executable, "-c", "import torch"], folder).wall)
    show(
        f"a small loader, over `import torch`; median of {len(cases)}",
        f"{statistics.median(ratios):.1f}x",
        "at most 5x",
    )


def overhead(folder: Path, what: str, arguments: list[int], target: str) -> None:
    """The script's own clock, with and without verify's log pass around it, in turns."""
    result = folder / "steps"
    script = [sys.executable, "workload.py", *arguments, result]
    steps: dict[bool, list[float]] = {False: [], True: []}
    for verified in (False, True) * 3:
        result.unlink(missing_ok=True)
        cost_of([LOADAUDIT, "verify", "--batches", "300", "--", *script] if verified else script, folder)
        # The first 150 batches hold start-up and the checks pass.
        steps[verified] += map(float, result.read_text().split()[3:])
    plain, ours = (statistics.median(steps[verified]) for verified in (False, True))
    show(what, f"{ours / plain - 1:+.1%}", target)


def scaling(folder: Path) -> None:
    def run(samples: int, batches: int) -> tuple[float, float, float]:
        os.environ["SAMPLES"] = str(samples)
        cost = cost_of(
            [sys.executable, "-c", _OWN_PEAK, "verify", "workload.py:sized", "--batches", batches], folder, repeats=3
        )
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
        scaling(folder)
        small_loaders(folder)


if __name__ == "__main__":
    main()
