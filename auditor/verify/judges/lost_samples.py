from __future__ import annotations

import itertools
from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Harm, Skipped, check
from loadaudit.auditor.verify.recording import Recording, frames


@check(
    "LA911",
    "lost-samples",
    severity="error",
    remedy="start afresh in each `__iter__`, and make `__len__` tell the truth",
)
def lost_samples(run: Recording) -> Iterator[Harm | Skipped]:
    """An epoch is shorter than `len()`, or later epochs are empty.

    `drop_last`, a last batch for each worker, and a factory that returns a one-shot generator are healthy.
    """
    for loader in {each["key"]: each for each in reversed(run.of("loader"))}.values():
        epochs = [each for each in run.of("epoch") if (each["key"], each["pid"]) == (loader["key"], loader["pid"])]
        if not epochs or not epochs[0]["complete"]:
            if loader.get("training", True):
                yield Skipped("the epoch is longer than --batches")
            continue
        counts, length = [each["batches"] for each in epochs], epochs[0]["length"]
        evidence = f"batches in each epoch: {', '.join(map(str, counts[:6]))}" + (
            f"; len() is {length}" if length is not None else ""
        )
        # A stream's length is an estimate: each worker may drop a last batch, and ranks share the stream.
        allowance = max(loader["workers"] or 0, 1) if loader.get("iterable", True) else 0
        shared_out = loader.get("iterable", True) and loader.get("world", 1) > 1
        # After an epoch that was cut short, a resumable loader rightly gives only the rest.
        fresh = [epochs[0], *(later for earlier, later in itertools.pairwise(epochs) if earlier["complete"])]
        short = any(each["complete"] and each["batches"] + allowance < (each["length"] or 0) for each in fresh)
        stops = [frames(each["stack"]) for each in run.of("stopped")]
        if counts[0] and 0 in counts[1:]:
            yield Harm("epochs after the first are empty, with no error", run.made_at(loader), [evidence])
        elif short and stops:
            message = "this raises `StopIteration`, which ends the epoch early with no error"
            yield Harm(message, stops[0], [evidence], remedy="give `next` a default, or raise a real error")
        elif short and not shared_out:
            yield Harm("the epoch ends early with no error, so samples are never seen", run.made_at(loader), [evidence])
        elif not any(counts):
            yield Harm(
                "the loader yields no batch at all",
                run.made_at(loader),
                [evidence],
                remedy="check its paths and filters",
            )
