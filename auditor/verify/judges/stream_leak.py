from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.judges.growth import Series, scenarios_missed, series_of
from loadaudit.auditor.verify.recording import Recording, frames

_MANY = 32
_NOUNS = {
    "file": "open files",
    "socket": "open sockets",
    "pipe": "open pipes",
    "shared tensor": "descriptors of shared tensors",
    "StreamWrapper": "unclosed StreamWrappers",
    "archive member": "unclosed children that keep it open",
}


@check("LA905", "stream-leak", severity="error", remedy="open it in a `with` block, or close it in a `finally`")
def stream_leak(run: Recording) -> Iterator[Harm | Skipped]:
    """Open streams grow in number, or outlive the loader.

    It counts files, raw descriptors, sockets, pipes and torch's `StreamWrapper`s by the line that opened them, in every
    process, within an epoch and after each epoch, break and error. One handle for each shard is healthy. A stream that
    only the garbage collector closes is a note.
    """
    yield from scenarios_missed(run)
    whole_epochs = all(each["complete"] for each in run.of("epoch"))
    reported: set[tuple[object, ...]] = set()
    for series in sorted(series_of(run, "streams"), key=lambda each: each.moment == "tick"):
        kind, stack = series.group["kind"], series.stack
        outlives = series.moment == "drop" and stack
        if not (series.keeps_growing or outlives) or (series.moment == "tick" and series.counts[-1] < 4):
            continue
        certain = series.keeps_growing and _is_beyond_a_cache(series, whole_epochs)
        key = kind, stack[:1], certain, series.moment if series.pid in run.main_pids else ""
        if key in reported or (series.moment == "tick" and any(key[:3] == other[:3] for other in reported)):
            continue
        reported.add(key)
        example = (
            f", such as {shown_data(series.group['example'])}"
            if kind == "file" and series.group["example"][:1] == "/"
            else ""
        )
        evidence = [series.describe(run, _NOUNS[kind]) + example]
        if kind == "shared tensor":
            message = "batches are kept, and each holds a descriptor until there are none left"
            yield Harm(
                message, run.made_at(), evidence, remedy="keep `batch.clone()` instead", only_confirms=not certain
            )
        else:
            message = "streams opened here are not closed, and pile up until the process runs out of descriptors"
            yield Harm(message, users_first(stack) or run.made_at(), evidence, only_confirms=not certain)
    yield from _left_to_the_collector(run)


def _is_beyond_a_cache(series: Series, whole_epochs: bool) -> bool:
    """A cache holds each file once, and a whole epoch fills it."""
    count, repeats = series.counts[-1], series.group["count"] - series.group["distinct"]
    if series.group["kind"] == "shared tensor":
        return count >= 2 * _MANY and count >= series.ticks[-1]
    if series.moment == "tick":
        return repeats >= 8 or (count >= _MANY and count - series.counts[0] >= series.ticks[-1] * 0.75)
    return repeats > 0 or count >= 2 * _MANY or (whole_epochs and series.moment in ("epoch", "break", "drop"))


def _left_to_the_collector(run: Recording) -> Iterator[Harm]:
    events = [each for each in run.of("unclosed") if each["loading"]]
    for opener in dict.fromkeys(frames(each["stack"])[0] for each in events):
        same = [each for each in events if frames(each["stack"])[0] == opener]
        count = counted(sum(each["count"] for each in same), "ResourceWarning")
        evidence = f"{count} in {run.where(each['pid'] for each in same)}: closed only by the garbage collector"
        message = (
            "streams opened here are left to the garbage collector, which closes them only once nothing refers to them"
        )
        yield Harm(message, frames(same[0]["stack"]), [evidence], severity="note")
