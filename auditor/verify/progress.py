"""What the terminal shows while a run goes on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

_WORDS = {
    "starting": "starting",
    "running": "checking the loader",
    "timing": "timing",
    "draw-on": "reading on to the end of the epoch",
    "onward": "going on to the evaluation and the next epoch",
    "dry-run": "asking the sampler and the dataset",
    "scan": "reading every sample",
    "resume": "saving and resuming",
    "epoch": "checking epochs",
    "break": "checking early breaks",
    "error": "checking errors in the consumer",
    "drop": "checking what outlives the loader",
}


def activity_words(activity: str, prefix: str) -> str:
    return f"{prefix}: {_WORDS.get(activity, activity)}" if prefix else activity


OnProgress = Callable[[str, int, "int | None"], None]


@contextlib.contextmanager
def progress_display(wanted: bool) -> Iterator[OnProgress]:
    """The function takes an activity, or words of its own, and how far it has got."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda activity, count, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    words, amount = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[amount]}", "dim")
    columns = SpinnerColumn(), words, BarColumn(20), amount, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(_WORDS["starting"], total=None, amount="")

        def show(activity: str, count: int, total: int | None) -> None:
            amount = f"{count:,}{f' of {total:,}' if total else ''} {'samples' if activity == 'scan' else 'batches'}"
            progress.update(
                task, description=_WORDS.get(activity, activity), completed=count, total=total, amount=amount
            )

        yield show
