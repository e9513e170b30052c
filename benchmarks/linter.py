"""`loadaudit check` beside ruff, flake8 with bugbear, and TorchFix, and on the slowest files of large packages.

`python -m benchmarks.linter [PART]...` runs only the named parts.
"""

import gc
import importlib.util
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import LOADAUDIT, cost_of, show
from loadaudit.rules.lint import lint
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.syntax.budget import BUDGET
from loadaudit.rules.syntax.limits import on_deep_stack

STORE = Path(sys.prefix, "benchmark")
CORPUS = ("litdata==0.2.78", "lightning==2.6.6")
WIDE_CORPUS = (
    "unsloth_zoo==2026.12.13",
    "transformers==5.27.1",
    "nemo_toolkit==3.0.0",
    "axolotl==0.21.0",
    "datasets==4.0.0",
)
# TorchFix is a flake8 plugin too, and pins its own libcst, so each peer has an environment to itself.
PEERS = {"ruff": ["ruff"], "flake8": ["flake8", "flake8-bugbear"], "torchfix": ["torchfix"]}
FLOOR = (
    "import ast, pathlib\nfor p in pathlib.Path().rglob('*.py'):\n"
    "    sum(1 for _ in ast.walk(ast.parse(p.read_bytes())))"
)
SMALL_FILE = """import json
from . import {neighbour}

def parse{number}(row):
    try:
        return json.loads({neighbour}.Rows(row).text)
    except {caught}:
        return None

class Rows:
    def __getitem__(self, index):
        return parse{number}(self.rows[index])
"""
# Each is a head, and a part that has one finding and is repeated.
CROWDED_FILES = {
    "patches": ("import torch\n", "def install{number}(fn):\n    torch.load = fn\n"),
    "patches at import": ("import torch\n", "torch.load = lambda: {number}\n"),
    "dropped errors": ("def check(row):\n", "    if row == {number}:\n        ValueError(row)\n"),
    "streams": ("", "def lines{number}(path):\n    stream = open(path)\n    yield from stream\n"),
}
TIMED_AGAIN = 3
"""So many of each package's slowest files are checked once more, alone and by the command."""
COLD = [LOADAUDIT, "check", "--no-cache"]


def peer(name: str) -> Path:
    program = STORE / name / "bin" / name
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", STORE / name], check=True)
        subprocess.run([program.with_name("pip"), "install", "-q", *PEERS[name]], check=True)
    return program


def copy_corpus(folder: Path) -> Path:
    if not (STORE / "corpus").exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", STORE / "corpus", *CORPUS],
            check=True,
        )
    for package in ("litdata", "lightning"):
        shutil.copytree(STORE / "corpus" / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "pyproject.toml").touch()
    return folder


def over_floor(corpus: Path) -> None:
    """The two take turns, so that a change in the machine's load falls on both."""
    ours, floors = [], []
    for _ in range(5):
        ours.append(cost_of(COLD, corpus).cpu)
        floors.append(cost_of([sys.executable, "-c", FLOOR], corpus).cpu)
    cpu, floor = statistics.median(ours), statistics.median(floors)
    show("cold CPU, over ast.parse and walk", f"{cpu / floor:.1f}x ({cpu:.1f} s, {floor:.1f} s)", "at most 3x, aim: 2x")


def beside_peers(corpus: Path) -> None:
    ours = cost_of(COLD, corpus, repeats=3)
    show("cold", f"{ours.cpu:.1f} s CPU, {ours.wall:.1f} s wall")
    for name, target in (("flake8", 3), ("torchfix", 20)):
        theirs = cost_of([peer(name), "."], corpus).cpu
        show(f"cold CPU, {name} over ours", f"{theirs / ours.cpu:.1f}x ({theirs:.1f} s)", f"at least {target}x")
    cost_of([LOADAUDIT, "check"], corpus)
    warm, ruff = (
        cost_of(command, corpus, repeats=9).wall
        for command in ([LOADAUDIT, "check"], [peer("ruff"), "check", "--no-cache"])
    )
    show("warm wall, over uncached ruff", f"{warm / ruff:.2f}x ({warm:.2f} s, {ruff:.2f} s)", "at most 1x")
    five_files(corpus)


def five_files(corpus: Path) -> None:
    files, dice = sorted(corpus.rglob("*.py")), random.Random(0)
    ratios = []
    for _ in range(15):
        chosen = dice.sample(files, 5)
        ours, theirs = (cost_of([*command, *chosen], corpus, repeats=3).wall for command in (COLD, [peer("flake8")]))
        ratios.append(ours / theirs)
    show(
        "five random files, cold wall, over flake8",
        f"{statistics.median(ratios):.2f}x (worst of 15: {max(ratios):.2f}x)",
        "at most 1x",
    )


def many_small_files(folder: Path) -> None:
    """Each imports its neighbour, and one in a hundred has a finding whose callers are searched for."""
    for number in range(50_000):
        package, index = folder / "library" / f"part{number // 100}", number % 100
        package.mkdir(parents=True, exist_ok=True)
        text = SMALL_FILE.format(
            number=number, neighbour=f"m{index % 99 + 1}", caught="KeyError" if index != 1 else "Exception"
        )
        (package / (f"m{index}.py" if index else "__init__.py")).write_text(text)
    (folder / "library" / "__init__.py").touch()
    (folder / "pyproject.toml").touch()
    cost = cost_of([LOADAUDIT, "check"], folder)
    show(
        "50,000 small files, filling the cache",
        f"{cost.megabytes:.0f} MB a process, {cost.cpu:.0f} s CPU",
        "under 300 MB",
    )


def unpacked(release: str) -> Path:
    """The Python files of a release's wheel."""
    folder = STORE / "wide" / release.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", "download", "-q", *options, release], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(Path(scratch, "tree"), [name for name in wheel.namelist() if name.endswith(".py")])
            Path(scratch, "tree", "pyproject.toml").touch()
            Path(scratch, "tree").rename(folder)
    return folder


class FileCost(NamedTuple):
    cpu: float
    share_of_budget: float
    path: Path


def cost_of_each_file(package: Path) -> list[FileCost]:
    """In this process, as one run of `check` meets them."""
    project, costs = Project(), []
    for path in sorted(package.rglob("*.py")):
        start = time.process_time()
        lint(project, str(path), Options())
        costs.append(FileCost(time.process_time() - start, BUDGET.spent / BUDGET.allowed, path))
    return costs


def wide_corpus() -> None:
    gc.disable()  # As `check` does.
    for release in WIDE_CORPUS:
        package = unpacked(release)
        costs = on_deep_stack(partial(cost_of_each_file, package))
        fullest = max(each.share_of_budget for each in costs)
        total = sum(each.cpu for each in costs)
        show(f"{release}, {len(costs):,} files", f"{total:.0f} s CPU, at most {fullest:.0%} of a budget", "under 100%")
        # Alone, a file also pays for the start of the command and for all that it reads of its package.
        suspects = {*sorted(costs)[-TIMED_AGAIN:], max(costs, key=lambda each: each.share_of_budget)}
        cpu, path = max((cost_of([*COLD, each.path], package).cpu, each.path) for each in suspects)
        show(f"  slowest file alone: {path.name}", f"{cpu:.1f} s CPU", "at most 5 s")
    gc.enable()


def many_findings(folder: Path) -> None:
    folder.mkdir()
    for name, (head, part) in CROWDED_FILES.items():
        costs = []
        for count in (500, 5000):
            (folder / "crowded.py").write_text(head + "".join(part.format(number=each) for each in range(count)))
            costs.append(cost_of(COLD, folder).cpu)
        show(f"5,000 {name} over 500, CPU", f"{costs[1] / costs[0]:.1f}x ({costs[1]:.1f} s)", "at most 10x")


def at_scale(corpus: Path, scratch: Path) -> None:
    once = cost_of(COLD, corpus, repeats=3).cpu
    for number in range(10):
        copy_corpus(scratch / "tenfold" / str(number))
    show("ten times the lines, CPU", f"{cost_of(COLD, scratch / 'tenfold').cpu / once:.1f}x", "linear")
    many_small_files(scratch / "many")
    if (torch := importlib.util.find_spec("torch")) and torch.origin:
        cost = cost_of([*COLD, Path(torch.origin).parent], scratch)
        show("all of torch", f"{cost.megabytes:.0f} MB a process, {cost.wall:.0f} s wall", "under 500 MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = copy_corpus(Path(scratch, "once"))
        parts = {
            "floor": partial(over_floor, corpus),
            "peers": partial(beside_peers, corpus),
            "findings": partial(many_findings, Path(scratch, "crowded")),
            "scale": partial(at_scale, corpus, Path(scratch)),
            # Last, since the processes that are started after it would count this one's memory.
            "wide": wide_corpus,
        }
        chosen = sys.argv[1:] or list(parts)
        if unknown := set(chosen) - set(parts):
            raise SystemExit(f"no part is called {min(unknown)}; there are {', '.join(parts)}")
        for name in chosen:
            parts[name]()


if __name__ == "__main__":
    main()
