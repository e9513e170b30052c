"""`loadaudit check` beside ruff, flake8 with bugbear, and TorchFix, on litdata and lightning."""

import importlib.util
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import LOADAUDIT, cost_of, show

STORE = Path(sys.prefix, "benchmark")
CORPUS = ("litdata==0.2.78", "lightning==2.6.6")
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


def whole_corpus(corpus: Path) -> float:
    ours = cost_of(COLD, corpus, repeats=3)
    show("cold", f"{ours.cpu:.1f} s CPU, {ours.wall:.1f} s wall")
    floor = cost_of([sys.executable, "-c", FLOOR], corpus, repeats=3).cpu
    show("cold CPU, over ast.parse and walk", f"{ours.cpu / floor:.1f}x ({floor:.1f} s)", "at most 3x, aim: 2x")
    for name, target in (("flake8", 3), ("torchfix", 20)):
        theirs = cost_of([peer(name), "."], corpus).cpu
        show(f"cold CPU, {name} over ours", f"{theirs / ours.cpu:.1f}x ({theirs:.1f} s)", f"at least {target}x")
    cost_of([LOADAUDIT, "check"], corpus)
    warm, ruff = (
        cost_of(command, corpus, repeats=9).wall
        for command in ([LOADAUDIT, "check"], [peer("ruff"), "check", "--no-cache"])
    )
    show("warm wall, over uncached ruff", f"{warm / ruff:.2f}x ({warm:.2f} s, {ruff:.2f} s)", "at most 1x")
    return ours.cpu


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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = copy_corpus(Path(scratch, "once"))
        once = whole_corpus(corpus)
        five_files(corpus)
        for number in range(10):
            copy_corpus(Path(scratch, "tenfold", str(number)))
        show("ten times the lines, CPU", f"{cost_of(COLD, Path(scratch, 'tenfold')).cpu / once:.1f}x", "linear")
        many_small_files(Path(scratch, "many"))
        if (torch := importlib.util.find_spec("torch")) and torch.origin:
            cost = cost_of([*COLD, Path(torch.origin).parent], Path(scratch))
            show("all of torch", f"{cost.megabytes:.0f} MB a process, {cost.wall:.0f} s wall", "under 500 MB")


if __name__ == "__main__":
    main()
