from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    breaks_and_errors,
    live_tracer,
    over_checked_batches,
    repeated_counts,
    watched,
    whole_run,
)
from loadaudit.auditor.verify.judges.growth import Series, series_of
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.resources import (
    LeftToCollector,
)
from loadaudit.runtime.events.run import EpochEnded
from loadaudit.runtime.plan import Pass

_MANY = 32
_NOUNS = {
    "file": "open files",
    "socket": "open sockets",
    "pipe": "open pipes",
    "shared tensor": "descriptors of shared tensors",
    "StreamWrapper": "unclosed StreamWrappers",
    "archive member": "unclosed children that keep it open",
}


@check(
    "stream-leak",
    uses=["Streams", "Memory", Pass.BREAKS],
    needs=[watched, live_tracer, whole_run, repeated_counts],
    wants=[breaks_and_errors],
    concludes=over_checked_batches,
)
def stream_leak(recording: Recording) -> Iterator[Observation]:
    whole_epochs = all(each.complete for each in recording.of(EpochEnded))
    reported: set[tuple[object, ...]] = set()
    for series in sorted(
        series_of(recording, lambda snapshot: snapshot.streams), key=lambda each: each.moment == "tick"
    ):
        group = series.group
        outlives = series.moment == "drop" and group.stack
        if not (series.keeps_growing or outlives) or (series.moment == "tick" and series.counts[-1] < 4):
            continue
        certain = series.keeps_growing and not group.from_factory and _is_beyond_a_cache(series, whole_epochs)
        key = (
            group.kind,
            group.stack[:1],
            certain,
            series.moment if series.snapshot.pid in recording.probed.consumers else "",
        )
        if key in reported or (series.moment == "tick" and any(key[:3] == other[:3] for other in reported)):
            continue
        reported.add(key)
        yield _observation(recording, series, certain)
    yield from _left_to_the_collector(recording)


def _observation(recording: Recording, series: Series, certain: bool) -> Observation:
    group = series.group
    example = f", such as {shown_data(group.example)}" if group.kind == "file" and group.example[:1] == "/" else ""
    evidence = [series.describe(recording, _NOUNS[group.kind]) + example]
    grown = (each for each in series.snapshot.grown or () if each.lines and each.size >= group.size / 8)
    keepers = [(each.lines[0], f"`{each.path}` keeps them here") for each in grown if not each.bounded][:1]
    if group.kind == "shared tensor":
        return Observation(
            "batches are kept, and each holds a descriptor until there are none left",
            [*(frame for frame, _ in keepers), *recording.made_at(series.snapshot)],
            evidence,
            remedy="keep `batch.clone()` instead",
            only_confirms=not certain,
            loader=series.snapshot.reader.loader,
            measure=series.measure(recording),
        )
    is_managed = bool(group.stack) and recording.sources.line(*group.stack[0][:2]).lstrip().startswith("with ")
    remedy = "close the generator that is suspended inside this block" if is_managed else None
    return Observation(
        "streams opened here are not closed, and pile up until the process runs out of descriptors",
        users_first(group.stack),
        evidence,
        remedy="bound what is kept, and close each stream as it is dropped" if keepers else remedy,
        only_confirms=not certain,
        related=keepers,
        loader=series.snapshot.reader.loader,
        measure=series.measure(recording),
    )


def _is_beyond_a_cache(series: Series, whole_epochs: bool) -> bool:
    """A cache holds each file once, and a whole epoch fills it."""
    count, repeats = series.counts[-1], series.group.size - series.group.distinct
    if series.group.kind == "shared tensor":
        return count >= 2 * _MANY and count >= series.ticks[-1] * 0.9
    if series.moment == "tick":
        return repeats >= 8 or (count >= _MANY and count - series.counts[0] >= series.ticks[-1] * 0.75)
    return repeats > 0 or count >= 2 * _MANY or (whole_epochs and series.moment in ("epoch", "break", "drop"))


def _left_to_the_collector(recording: Recording) -> Iterator[Observation]:
    events = [each for each in recording.of(LeftToCollector) if each.loading]
    for opener in dict.fromkeys(each.stack[0] for each in events):
        same = [each for each in events if each.stack[0] == opener]
        count = counted(sum(each.count for each in same), "ResourceWarning")
        evidence = f"{count} in {recording.where(each.pid for each in same)}: closed only by the garbage collector"
        message = (
            "streams opened here are left to the garbage collector, which closes them only once nothing refers to them"
        )
        yield Observation(message, same[0].stack, [evidence], severity="note", loader=same[0].reader.loader)
