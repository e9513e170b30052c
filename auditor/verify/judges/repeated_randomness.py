from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.recording import Event, Recording, frames
from loadaudit.runtime.origins import USER


@check(
    "LA912", "repeated-randomness", remedy="use the global generators, which torch seeds anew for each worker and epoch"
)
def repeated_randomness(run: Recording) -> Iterator[Harm | Skipped]:
    """Random draws or shuffles repeat across workers or epochs.

    It compares the state of every generator that is drawn from. Seeding for each index is deliberate, and so is a seed
    that the workers of a stream share. A `DistributedSampler` that the caller can reach is the caller's to advance.
    """
    draws = [each for each in run.of("draws") if run.loader_of(each).get("training", True)]
    yield from _generators(run, [each for each in draws if not each["reseeded"]])
    yield from _lost_counters(run, draws)
    yield from _shuffles(run)
    if (
        run.is_command
        and len(run.of("census"))
        and not any(each["moment"] == "epoch" and each["pid"] in run.main_pids for each in run.of("census"))
    ):
        yield Skipped("repeats between epochs, since the epoch is longer than --batches")


def _generators(run: Recording, draws: list[Event]) -> Iterator[Harm]:
    same_state: dict[object, list[tuple[Event, Event]]] = defaultdict(list)
    for event in draws:
        for generator in event["generators"]:
            # A library may seed its own generator on the way, in code that we do not follow.
            state = generator["start"], None if generator["users"] else (event["fetch"], generator["after"])
            same_state[event["rank"], event["dataset"], generator["path"], state].append((event, generator))
    for pairs in same_state.values():
        event, generator = pairs[0]
        epochs: dict[int, set[object]] = defaultdict(set)
        for each, _ in pairs:
            epochs[each["worker"]].add((each["pid"], each["epoch"]))
        across_epochs, across_workers = max(map(len, epochs.values())) > 1, len(epochs) > 1
        if across_epochs or across_workers:
            where = " and ".join(
                [*([f"in {len(epochs)} workers"] * across_workers), *(["in each epoch"] * across_epochs)]
            )
            places = [*frames(generator["lines"]), *run.made_at(event)]
            deliberate = event["iterable"] and not (across_epochs and generator["users"])
            evidence = f"{generator['path']} starts from the same state {where}, and is drawn from"
            yield Harm(
                f"the same random numbers are drawn {where}",
                places,
                [evidence],
                only_confirms=deliberate
                or (not generator["users"] and places[0].origin != USER and not across_workers),
            )


def _lost_counters(run: Recording, draws: list[Event]) -> Iterator[Harm]:
    starts: dict[object, list[tuple[Event, Event]]] = defaultdict(list)
    for event in (each for each in draws if each["fetch"] == 1 and each["iterable"]):
        for counter in event["counters"]:
            states = tuple(generator["after"] for generator in event["generators"])
            starts[event["rank"], event["worker"], event["dataset"], counter["name"], counter["start"], states].append(
                (event, counter)
            )
    for (_, counter), *again in starts.values():
        lines = frames(counter["lines"])
        if again and lines and lines[0].origin == USER:
            message = f"`{counter['name']}` advances only on the workers' copies, so every epoch gets the same seed"
            evidence = (
                f"dataset.{counter['name']} is {counter['start']} at the start of every epoch, "
                "and a generator is seeded with it"
            )
            yield Harm(message, lines, [evidence], remedy="advance it in the main process, as a `set_epoch` does")


def _shuffles(run: Recording) -> Iterator[Harm]:
    message = "every epoch has the same order"
    for event in run.of("sampler"):
        ended = sum(each["pid"] == event["pid"] for each in run.of("epoch"))
        if not event["set"] and event["passes"] > 1 and (not run.is_command or ended > 1):
            # A factory's caller has the training loop, and can call set_epoch on a loader that shows its sampler.
            callers_job = not run.is_command and run.of("loader")[0]["shows_sampler"]
            evidence = f"the sampler was iterated {event['passes']} times, and set_epoch was never called"
            remedy = "call `sampler.set_epoch(epoch)` at the start of each epoch"
            is_library = frames(event["stack"])[:1] and frames(event["stack"])[0].origin != USER
            yield Harm(
                message,
                users_first(frames(event["stack"])),
                [evidence],
                remedy=remedy,
                only_confirms=callers_job or bool(is_library),
            )
    orders = [each for each in run.of("order") if each["rank"] == 0]
    shuffled = {each["sampler"] for each in run.of("birth")} == {"RandomSampler"}
    if shuffled and len(orders) > 1 and len({each["digest"] for each in orders}) == 1:
        evidence = f"shuffle=True gave the same first indices in {len(orders)} epochs"
        yield Harm(message, run.made_at(orders[0]), [evidence], remedy="seed once, before the first epoch")
