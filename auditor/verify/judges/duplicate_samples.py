from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.ranks import RANKS_MESSAGE, RANKS_REMEDY, Overlap, find_overlap
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check
from loadaudit.auditor.verify.recording import Event, Recording


@check(
    "LA910",
    "duplicate-samples",
    severity="error",
    remedy="in `__iter__`, take only this worker's share, by `torch.utils.data.get_worker_info()`",
)
def duplicate_samples(run: Recording) -> Iterator[Harm | Skipped]:
    """Workers or ranks repeat each other's samples.

    Samples are compared before collation, whole and by their strings alone, which augmentation leaves as they are.
    Sampling with replacement, constant samples and a sampler's padding are healthy. Where an epoch is longer than the
    run, only repeats in the same order count.
    """
    by_iterator: dict[object, list[Event]] = defaultdict(list)
    for event in run.of("samples"):
        if event["iterable"] and event.get("workers", 0) > 1:
            by_iterator[event["rank"], event["seed"], event["epoch"]].append(event)
    judged = set()
    for events in by_iterator.values():
        if (key := run.loader_of(events[0])["key"]) in judged and run.is_command:
            continue
        judged.add(key)
        readers = _first_process_of_each(events)
        if not any(whole or strings for event in events for whole, strings in event["digests"]):
            yield Skipped("its samples hold no tensor, array, number or string to compare")
        elif overlap := _overlap(readers):
            complete = all(own[-1]["exhausted"] for own in readers.values())
            message = "workers repeat each other's samples, so an epoch holds each several times"
            yield Harm(
                message,
                run.made_at(events[0]),
                [overlap.describe("worker")],
                only_confirms=not (overlap.same_order or complete),
            )
    for key in dict.fromkeys(each["key"] for each in run.of("loader") if each.get("world", 1) > 1 and each["training"]):
        ranks = samples_by_rank(run, key)
        complete = any(each["key"] == key for each in run.of("epoch"))
        if (overlap := _overlap(ranks)) and (
            overlap.same_order or (complete and overlap.shared >= 0.9 * overlap.compared)
        ):
            yield Harm(
                RANKS_MESSAGE,
                run.made_at({"key": key}),
                [overlap.describe("rank")],
                remedy=RANKS_REMEDY,
                subject="ranks",
            )


def samples_by_rank(run: Recording, key: str) -> dict[int, list[Event]]:
    """Each rank's first epoch, in the order in which its workers take turns."""
    found: dict[int, list[Event]] = defaultdict(list)
    for event in run.of("samples"):
        own = found[event["rank"]]
        if run.loader_of(event)["key"] == key and (
            not own or (own[0].get("seed"), own[0]["epoch"]) == (event.get("seed"), event["epoch"])
        ):
            own.append(event)
    ordered = {}
    for rank, events in found.items():
        turns = zip(*(own for _, own in sorted(_first_process_of_each(events).items())), strict=False)
        ordered[rank] = [event for turn in turns for event in turn]
    return ordered


def _first_process_of_each(events: list[Event]) -> dict[int, list[Event]]:
    found: dict[int, list[Event]] = defaultdict(list)
    for event in events:
        own = found[event.get("worker", 0)]
        if not own or own[0]["pid"] == event["pid"]:
            own.append(event)
    return found


def _overlap(readers: dict[int, list[Event]]) -> Overlap | None:
    for view in (0, 1):
        digests = {
            reader: [pair[view] for event in events for pair in event["digests"]] for reader, events in readers.items()
        }
        # A label or a caption may repeat; only strings that tell samples apart identify them.
        identifies = view == 0 or all(len(set(own)) >= 0.9 * len(own) for own in digests.values())
        if identifies and (overlap := find_overlap(digests)):
            return overlap
    return None
