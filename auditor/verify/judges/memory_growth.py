from __future__ import annotations

import itertools
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    watched,
    whole_run,
)
from loadaudit.auditor.verify.judges.growth import is_sustained, snapshot_series, value_at
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import (
    Container,
    ResourceSnapshot,
)
from loadaudit.runtime.events.run import EpochEnded

_MEGABYTES = 16
_UNEXPLAINED_MEGABYTES = 192


def _memory_read(loader: LoaderRecord) -> str | None:
    ticks = {each.tick for each in loader.of(ResourceSnapshot) if each.private_mb is not None}
    return (
        None if len(ticks) > 4 else "too few batches to see it grow" if ticks else "it reads /proc, which is not here"
    )


@check("memory-growth", uses=["Memory"], needs=[watched, whole_run, _memory_read])
def memory_growth(recording: Recording) -> Iterator[Observation]:
    series = [each for each in snapshot_series(recording) if all(snapshot.private_mb is not None for snapshot in each)]
    between_epochs = {each[0].pid: _private(each) for each in series if each[0].moment == "epoch"}
    whole_epochs = recording.of(EpochEnded) and all(each.complete for each in recording.of(EpochEnded))
    for snapshots in (each for each in series if each[0].moment == "tick"):
        counted_too = [each for each in snapshots if each.grown is not None]
        if not counted_too:
            continue
        pid = snapshots[0].pid
        later = between_epochs.get(pid, [])[0 if pid in recording.probed.consumers else 1 :][:3] if whole_epochs else []
        grows_on = len(later) > 1 and min(b - a for a, b in itertools.pairwise(later)) >= _MEGABYTES
        if len(later) < 2 or grows_on:
            yield from _growth(recording, counted_too, later if grows_on else [])
        yield from _copy_on_read(recording, counted_too)


def _private(snapshots: list[ResourceSnapshot]) -> list[float]:
    return [each.private_mb or 0 for each in snapshots]


def _late_growth(snapshots: list[ResourceSnapshot], values: list[float]) -> tuple[float, str]:
    """The growth after the first third of the epoch, or 0 if it does not last."""
    ticks = [each.tick for each in snapshots]
    growth = values[-1] - value_at(ticks, values, ticks[-1] / 3)
    return growth if is_sustained(ticks, values) else 0, f"from batch {ticks[-1] // 3} to {ticks[-1]}"


def _growth(
    recording: Recording, snapshots: list[ResourceSnapshot], across_epochs: list[float]
) -> Iterator[Observation]:
    growth, span = _late_growth(snapshots, _private(snapshots))
    last = snapshots[-1]
    grown = last.grown or []
    holder = next(
        (each for each in grown if not each.bounded and each.is_users and _still_grows(snapshots, each)), None
    )
    # In a command's main process the model grows too.
    may_be_model = recording.is_command and last.pid in recording.probed.consumers
    unexplained = not may_be_model and not any(each.bounded for each in grown) and growth >= _UNEXPLAINED_MEGABYTES
    if growth < _MEGABYTES or not (holder or unexplained or (len(across_epochs) > 2 and not may_be_model)):
        return
    evidence = [f"private memory of {recording.probed.role(last.pid)} grew by {growth:.0f} MB {span}"]
    evidence += [f"after each epoch: {', '.join(f'{each:.0f}' for each in across_epochs)} MB"] if across_epochs else []
    evidence += [f"{holder.path} has grown to {counted(holder.size, 'item')}"] if holder else []
    places = [*(holder.lines if holder else ()), *recording.made_at(last)]
    yield Observation(
        "memory grows with every batch, until the process is killed",
        places,
        evidence,
        loader=last.reader.loader,
        measure=may_be_model,
    )


def _still_grows(snapshots: list[ResourceSnapshot], holder: Container) -> bool:
    sizes = [next((each.size for each in one.grown or () if each.path == holder.path), 0) for one in snapshots]
    return sizes[-1] > min(sizes[-3:])


def _copy_on_read(recording: Recording, snapshots: list[ResourceSnapshot]) -> Iterator[Observation]:
    measured = [each for each in snapshots if each.dirty_mb is not None]
    if not measured:
        return
    growth, span = _late_growth(measured, [(each.dirty_mb or 0) - (each.private_mb or 0) for each in measured])
    if growth >= _MEGABYTES:
        holder, role = measured[-1].large[0], recording.probed.role(measured[-1].pid)
        evidence = [
            f"{role} copied {growth:.0f} MB of its parent's pages {span}, which RSS does not show",
            f"{holder.path} is a {holder.type} of {holder.size:,} Python objects",
        ]
        message = "every worker slowly copies this container, because reading an item writes its reference count"
        remedy = "store it in a numpy array, a tensor or an Arrow table"
        yield Observation(
            message,
            [*holder.lines, *recording.made_at(measured[-1])],
            evidence,
            remedy=remedy,
            loader=measured[-1].reader.loader,
        )
