from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check
from loadaudit.auditor.verify.judges.growth import census_series, is_sustained, value_at
from loadaudit.auditor.verify.recording import Event, Recording, frames

_MEGABYTES = 16
_UNEXPLAINED_MEGABYTES = 192


@check("LA908", "memory-growth", remedy="keep nothing for each sample, or bound what you keep")
def memory_growth(run: Recording) -> Iterator[Harm | Skipped]:
    """Private memory keeps growing, or forked workers copy their parent's by reading it.

    It names the container that grows, or the large one whose reference counts make the workers copy it. Memory maps,
    bounded caches and caches that level off after one epoch are healthy. It needs Linux.
    """
    series = [each for each in census_series(run) if all("anonymous" in event for event in each[2])]
    if not any("anonymous" in event for event in run.of("census")):
        yield Skipped("it reads /proc, which this platform lacks")
    between_epochs = {
        pid: [event["anonymous"] for event in events] for pid, moment, events in series if moment == "epoch"
    }
    whole_epochs = run.of("epoch") and all(each["complete"] for each in run.of("epoch"))
    for pid, moment, events in series:
        if moment != "tick" or "grown" not in events[-1]:
            continue
        later = between_epochs.get(pid, [])[0 if pid in run.main_pids else 1 :][:3] if whole_epochs else []
        grows_on = len(later) > 1 and min(b - a for a, b in zip(later, later[1:], strict=False)) >= _MEGABYTES  # noqa: RUF007
        if len(later) < 2 or grows_on:
            yield from _growth(run, pid, events, later if grows_on else [])
        yield from _copy_on_read(run, pid, events)


def _late_growth(events: list[Event], values: list[float]) -> tuple[float, str]:
    """The growth after the first third of the epoch, or 0 if it does not last."""
    ticks = [event["tick"] for event in events]
    growth = values[-1] - value_at(ticks, values, ticks[-1] / 3)
    return growth if is_sustained(ticks, values) else 0, f"from batch {ticks[-1] // 3} to {ticks[-1]}"


def _growth(run: Recording, pid: int, events: list[Event], across_epochs: list[float]) -> Iterator[Harm]:
    growth, span = _late_growth(events, [event["anonymous"] for event in events])
    grown = events[-1]["grown"]
    holder = next(
        (each for each in grown if not each["bounded"] and each["users"] and _still_grows(events, each)), None
    )
    # In a command's main process the model grows too.
    may_be_model = run.is_command and pid in run.main_pids
    unexplained = not may_be_model and not any(each["bounded"] for each in grown) and growth >= _UNEXPLAINED_MEGABYTES
    if growth < _MEGABYTES or not (holder or unexplained or (len(across_epochs) > 2 and not may_be_model)):
        return
    evidence = [f"private memory of {run.probed.role(pid)} grew by {growth:.0f} MB {span}"]
    evidence += [f"after each epoch: {', '.join(f'{each:.0f}' for each in across_epochs)} MB"] if across_epochs else []
    evidence += [f"{holder['path']} has grown to {counted(holder['size'], 'item')}"] if holder else []
    places = [*frames(holder["lines"] if holder else ()), *run.made_at(events[-1])]
    yield Harm("memory grows with every batch, until the process is killed", places, evidence)


def _still_grows(events: list[Event], holder: Event) -> bool:
    sizes = [
        next((each["size"] for each in event.get("grown", ()) if each["path"] == holder["path"]), 0) for event in events
    ]
    return sizes[-1] > min(sizes[-3:])


def _copy_on_read(run: Recording, pid: int, events: list[Event]) -> Iterator[Harm]:
    measured = [event for event in events if event.get("dirty") is not None]
    if not measured:
        return
    growth, span = _late_growth(measured, [event["dirty"] - event["anonymous"] for event in measured])
    if growth >= _MEGABYTES:
        holder = measured[-1]["large"][0]
        evidence = [
            f"{run.probed.role(pid)} copied {growth:.0f} MB of its parent's pages {span}, which RSS does not show",
            f"{holder['path']} is a {holder['type']} of {holder['size']:,} Python objects",
        ]
        message = "every worker slowly copies this container, because reading an item writes its reference count"
        remedy = "store it in a numpy array, a tensor or an Arrow table"
        yield Harm(message, [*frames(holder["lines"]), *run.made_at(measured[-1])], evidence, remedy=remedy)
