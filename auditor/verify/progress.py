"""What the terminal shows while a run goes on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

_WORDS = {
    "starting": "starting",
    "running": "checking the loader",
    "timing": "timing real batches",
    "replaying": "timing replayed batches",
    "epoch": "checking epochs",
    "break": "checking early breaks",
    "error": "checking errors in the consumer",
    "drop": "checking what outlives the loader",
}


@contextlib.contextmanager
def progress_display(wanted: bool) -> Iterator[Callable[[str, int], None]]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda activity, batches: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        TextColumn("{task.completed} batches", "dim"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(_WORDS["starting"], total=None)
        yield lambda activity, batches: progress.update(task, description=_WORDS[activity], completed=batches)
