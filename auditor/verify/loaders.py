"""Each loader's part of the report: its timing, its ranks, and its use of resources."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from loadaudit.auditor.report.model import Loader, Rank, Series, Timing, Usage, Wait
from loadaudit.auditor.report.ranks import find_straggler
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.advice import next_step
from loadaudit.auditor.verify.hot_lines import hot_lines
from loadaudit.auditor.verify.judges.duplicate_samples import samples_by_rank
from loadaudit.auditor.verify.recording import Event, Recording
from loadaudit.runtime.origins import USER
from loadaudit.runtime.timing import speedup

_MAX_POINTS = 400
_MAX_PROCESSES = 8
_SHARED_SAMPLES = 256


def loaders_of(run: Recording, target: str) -> list[Loader]:
    stage = run.stages[0]
    keys = dict.fromkeys(each["key"] for each in stage.of("loader"))
    built = [(key, _loader(run, [each for each in stage.of("loader") if each["key"] == key], target)) for key in keys]
    built = [pair for pair in built if pair[1].batches] or built[:1]
    names = [loader.name for _, loader in built]
    for key, loader in built:
        if names.count(loader.name) > 1:
            loader.name += _distinction(
                run, key, [other for other, twin in zip(keys, names, strict=False) if twin == loader.name]
            )
    return sorted(
        (loader for _, loader in built),
        key=lambda each: (not each.training, each.timing.speedup is None, -each.batches),
    )


def _distinction(run: Recording, key: str, twins: list[str]) -> str:
    """For loaders that one line makes: the first caller in which they differ."""
    own = run.made_at({"key": key})
    others = {frame for twin in twins if twin != key for frame in run.made_at({"key": twin})}
    differing = next((frame for frame in own if frame not in others), None)
    if differing:
        return (
            f" via {shown(differing.path)}:{differing.line}"
            if differing.origin == USER
            else f" via {differing.function}"
        )
    return f" #{twins.index(key) + 1}" if key in twins else ""


def _loader(run: Recording, introductions: list[Event], target: str) -> Loader:
    facts = introductions[0]
    made = run.made_at(facts)
    at = next((frame for frame in made if frame.origin == USER), made[0] if made else None)
    passes = {each["pid"]: _passes(run, each) for each in introductions}
    timings = {pid: _timing(own, facts["workers"] or 0) for pid, own in passes.items()}
    slowest = max(passes, key=lambda pid: (timings[pid].wait_ms or Wait(0, 0, 0, 0)).mean)
    log, replay = (passes[slowest].get(mode, {}) for mode in ("log", "replay"))
    loader = Loader(
        name=f"{shown(at.path)}:{at.line}" if at and run.is_command else target,
        batches=log.get("batches", 0),
        timing=timings[slowest],
        kind=facts["kind"],
        path=shown(at.path) if at else target.rpartition(":")[0],
        line=at.line if at else 1,
        workers=facts["workers"],
        training=facts.get("training", True),
        world_size=facts.get("world", 1),
        series=Series(
            wait_ms=_thinned(log.get("waits", [])),
            log_ms=_thinned(log.get("steps", [])),
            replay_ms=_thinned(replay.get("steps", [])),
            usage=_usage(run, facts["key"]),
        ),
    )
    if loader.world_size > 1:
        samples = samples_by_rank(run, facts["key"])
        for each in sorted(introductions, key=lambda each: each["rank"]):
            timing, digests = (
                timings[each["pid"]],
                [whole for event in samples.get(each["rank"], ()) for whole, _ in event["digests"]],
            )
            batches = passes[each["pid"]].get("log", {}).get("batches", 0)
            loader.ranks.append(
                Rank(
                    each["rank"],
                    batches,
                    timing.wait_ms.mean if timing.wait_ms else None,
                    timing,
                    digests[:_SHARED_SAMPLES],
                )
            )
        loader.straggler = find_straggler(loader.ranks)
    loader.hot_lines = hot_lines(run, facts)
    loader.next_step = next_step(loader, facts, log.get("cpu", 0.0)) if run.stages[0].ran_to_its_end else ""
    return loader


def _passes(run: Recording, loader: Event) -> dict[str, Event]:
    """The last record of each pass. A command that ended early is timed by its checks pass."""
    own = (each for each in run.stages[0].of("timing") if (each["key"], each["pid"]) == (loader["key"], loader["pid"]))
    found = {each["mode"]: each for each in own}
    if checks := found.get("checks"):
        log = found.get("log") if len(found.get("log", {}).get("steps", ())) >= speedup.MIN_STEPS else checks
        assert log
        found["log"] = {
            **log,
            "starts": checks["starts"][:1] + (checks["starts"][1:] if log is checks else log["starts"]),
        }
    return found


def _timing(passes: dict[str, Event], workers: int) -> Timing:
    log, replay = passes.get("log"), passes.get("replay")
    if log is None:
        return Timing()
    starts = [each * 1000 for each in log["starts"]]
    timing = Timing(
        first_batch_ms=_rounded(starts[0]) if starts else None,
        epoch_start_ms=_rounded(statistics.fmean(starts[1:])) if starts[1:] else None,
    )
    if len(log["steps"]) < speedup.MIN_STEPS:
        return timing
    real, waits = speedup.mean_step(log["steps"], workers), sorted(each * 1000 for each in log["waits"])
    timing.log_ms, timing.log_interval = _rounded(real.value * 1000), [_rounded(end * 1000) for end in real.interval]
    timing.wait_ms = Wait(
        *map(_rounded, (statistics.fmean(waits), statistics.median(waits), waits[int(len(waits) * 0.95)], waits[-1]))
    )
    timing.batches_per_s = _rounded(1 / real.value)
    timing.samples_per_s = _rounded(log["batch_size"] / real.value) if log["batch_size"] else None
    if replay and len(replay["steps"]) >= speedup.MIN_STEPS:
        ideal = speedup.mean_step(replay["steps"])
        ratio = speedup.speedup(real, ideal)
        timing.replay_ms, timing.speedup = _rounded(ideal.value * 1000), _rounded(ratio.value)
        timing.speedup_interval, timing.verdict = [_rounded(end) for end in ratio.interval], speedup.verdict(ratio)
    return timing


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _thinned(seconds: Sequence[float]) -> list[float]:
    """In milliseconds. A long series keeps the worst of each stretch, so that its stalls still show."""
    step = -(-len(seconds) // _MAX_POINTS) or 1
    return [_rounded(max(seconds[start : start + step]) * 1000) for start in range(0, len(seconds), step)]


def _usage(run: Recording, key: str) -> list[Usage]:
    censuses = [each for each in run.of("census") if "descriptors" in each and run.loader_of(each)["key"] == key]
    by_role: dict[str, list[Event]] = {}
    for event in (each for each in censuses if each["moment"] == "tick" and each["run"] <= 1):
        own = by_role.setdefault(
            run.probed.role(event["pid"]).removeprefix("the ")
            + (f" of rank {event['rank']}" if event["rank"] and "worker" in event else ""),
            [],
        )
        if not own or own[0]["pid"] == event["pid"]:
            own.append(event)
    start = min((own[0]["time"] for own in by_role.values()), default=0)
    return [
        Usage(
            role,
            [_rounded(each["time"] - start) for each in own],
            [each["descriptors"] for each in own],
            [_rounded(each["anonymous"]) for each in own if "anonymous" in each],
        )
        for role, own in sorted(by_role.items())[:_MAX_PROCESSES]
    ]
