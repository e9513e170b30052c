"""The speed-up that `loadaudit verify` measures, beside the one that a loader's sleeps are known to give."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import LOADAUDIT, cost_of, show

CASES = Path(__file__).parent.parent / "tests" / "cases"
FACTORIES = {
    "runtime/time_loader_bound.py": 4.0,
    "runtime/time_step_mutates.py": 3.0,
    "runtime/time_rare_stalls.py": 2.5,
    "runtime/time_step_bound.py": 1.03,
    "runtime/time_hidden_by_workers.py": 1.0,
}
SCRIPTS = {
    "training/validates_first.py": 3.0,
    "training/skips_batches_on_resume.py": 1.0,
    "training/one_iterator_for_all_epochs.py": 1.0,
}


def measure(case: str, known: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, name = Path(scratch), Path(shutil.copy(CASES / case, scratch)).name
        words = ["--replay", "--", LOADAUDIT.with_name("python"), name]
        if case in FACTORIES:
            words = [f"{name}:make_loader", "--step", f"{name}:train_step"]
        cost_of([LOADAUDIT, "verify", "--batches", 60, "--output", "report.json", *words], folder)
        measured = json.loads((folder / "report.json").read_text())["loaders"][0]["timing"]["speedup"]
    show(name, f"{measured:.2f}x", f"{known:.2f}x")


def main() -> None:
    for case, known in (FACTORIES | SCRIPTS).items():
        measure(case, known)


if __name__ == "__main__":
    main()
