"""Training scripts that save and resume by their own code, each with a fault or without, and what they are owed."""

import dataclasses
import random

from tests.pipelines.writing import TEMPLATES

SCRIPT = "train.py"
BATCH = 4
SOURCES = ("indexed", "indexed", "subset", "copied", "stream", "stream", "generator", "cursor", "drawn")
"""A `DataLoader` over indices, a `Subset`, a copy of the remaining rows, or a stream; or, with no loader object, a
generator, a method that keeps a position, or a function that draws with replacement."""
LOADERS = SOURCES[:6]


@dataclasses.dataclass(frozen=True)
class Restart:
    seed: int
    number: int
    fault: str
    source: str
    rows: int
    augmented: bool
    skips: bool
    """The resume draws the trained batches and drops them. Otherwise it starts behind them."""
    ahead: str
    """The loop fetches `one` batch ahead, or a `thread` fetches several, or `none`."""
    accumulation: int
    grouped: bool
    """The batches of a step are drawn before its first backward pass."""
    saved: str
    """In `mid` epoch, at the `last` batch, or in epoch `two`."""
    format: str
    saver: str
    ranks: tuple
    workers: tuple
    """Both are before and after the restart."""

    @property
    def name(self):
        return f"restart-{self.seed}-{self.number}"

    @property
    def saved_step(self):
        steps = self.rows // (BATCH * self.accumulation * self.ranks[0])
        return {"mid": steps // 2, "last": steps, "two": steps + steps // 2}[self.saved]

    def words(self, run):
        return SCRIPT, str(self.ranks[run]), str(self.workers[run])

    def describe(self):
        fields = {name: value for name, value in dataclasses.asdict(self).items() if value not in (False, "none")}
        words = [f"{name}={value}" for name, value in fields.items() if name not in ("seed", "number", "fault")]
        return " ".join([self.fault or "healthy", *words])


def _is_cut_in_an_epoch(restart):
    return restart.source != "drawn" and restart.saved != "last"


def _has_epochs(restart):
    return _is_cut_in_an_epoch(restart) and restart.source != "cursor"


FAULTS = {
    "position-not-saved": _is_cut_in_an_epoch,
    "prefetched-rows-counted": _is_cut_in_an_epoch,
    "reseeded": lambda restart: restart.source == "drawn",
    "new-shuffle": _is_cut_in_an_epoch,
    "skips-in-every-epoch": _has_epochs,
    "epoch-not-saved": lambda restart: restart.source not in ("drawn", "cursor") and restart.saved != "mid",
    "steps-for-samples": lambda restart: _is_cut_in_an_epoch(restart) and len(set(restart.ranks)) > 1,
    "last-step-again": _is_cut_in_an_epoch,
    "later-epochs-start-over": _has_epochs,
    "cannot-load": lambda restart: restart.format != "json",
}
"""Each with where it can be planted. The template marks its line with `# Planted`."""


def draw_restart(seed, number):
    """Even numbers are healthy. Odd numbers take the faults in turn."""
    chance = random.Random(f"restart {seed} {number}")
    fault = list(FAULTS)[number // 2 % len(FAULTS)] if number % 2 else ""
    while True:
        source = chance.choice(SOURCES)
        ranks = chance.choice([(1, 1)] * 6 + [(2, 2), (2, 1), (1, 2)])
        ahead = chance.choice(["none", "none", "one", "thread"]) if source in LOADERS else "none"
        has_workers = source in LOADERS and ranks == (1, 1)
        restart = Restart(
            seed,
            number,
            fault,
            source,
            rows=chance.choice([192, 256, 384]),
            augmented=source in ("indexed", "subset") and chance.random() < 0.5,
            skips=source in ("indexed", "stream", "generator") and ahead != "thread" and chance.random() < 0.4,
            ahead=ahead,
            accumulation=chance.choice([1, 1, 2]),
            grouped=chance.random() < 0.3,
            saved=chance.choice(["mid", "mid", "last", "two"]),
            format=chance.choice(["torch", "torch", "pickle", "npz", "json", "safetensors"]),
            saver=chance.choice(["loop", "loop", "thread", "process"]),
            ranks=ranks,
            workers=chance.choice([(0, 0), (0, 0), (2, 2), (2, 1), (0, 2)]) if has_workers else (0, 0),
        )
        if not fault or FAULTS[fault](restart):
            return restart


def write_script(restart, folder):
    (folder / SCRIPT).write_text(TEMPLATES.get_template("training.jinja").render(p=restart, batch=BATCH))
    return folder / SCRIPT
