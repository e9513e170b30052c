"""Each loader's part of the report: its timing and its use of resources."""

from __future__ import annotations

from collections.abc import Sequence

from loadaudit.auditor.report.model import Loader, Series, Usage
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.advice import next_step
from loadaudit.auditor.verify.hot_lines import hot_lines, spots_of
from loadaudit.auditor.verify.places import place_name, users_first
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.scans import scan_of
from loadaudit.auditor.verify.situations import situation_of
from loadaudit.auditor.verify.stage_times import stage_times
from loadaudit.auditor.verify.timing import RankTiming, explain_gain, rounded
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import LoaderStarted
from loadaudit.runtime.origins import USER

_MAX_POINTS = 400
_MAX_PROCESSES = 8


def summary_of(loader: LoaderRecord) -> Loader:
    return loader.derived(_summarise)


def name_of(loader: LoaderRecord) -> str:
    """Loaders that one line makes are told apart by the first caller in which they differ."""
    recording, name = loader.recording, place_name(loader.made)
    twins = [each for each in recording.loaders if place_name(each.made) == name]
    if not recording.is_command or len(twins) == 1:
        return name if recording.is_command else loader.key or recording.probed.plan.target
    others = {frame for twin in twins if twin is not loader for frame in twin.made}
    if differing := next((frame for frame in loader.made if frame not in others), None):
        return f"{name} via {place_name((differing,)) if differing.origin == USER else differing.function}"
    if sum(each.facts.kind == loader.facts.kind for each in twins) == 1:
        return f"{name} {loader.facts.kind}"
    return f"{name} #{twins.index(loader) + 1}"


def _summarise(loader: LoaderRecord) -> Loader:
    recording, facts, at = loader.recording, loader.facts, next(iter(users_first(loader.made)), None)
    timings = {each.reader.rank: RankTiming(loader, each.pid) for each in loader.of(LoaderStarted, recording.timed)}
    slowest = max(timings.values(), key=lambda each: each.timing.wait_ms.mean if each.timing.wait_ms else 0)
    spots = spots_of(loader)
    cpu_share = sum(seconds for spot, seconds in spots if spot.on_cpu) / (sum(seconds for _, seconds in spots) or 1)
    explain_gain(slowest, list(timings.values()), cpu_share)
    if recording.timed.is_machine_busy and slowest.timing.log_ms:
        busy = f"the machine was busy: other programs used {recording.timed.busy_share:.0%} of its cores"
        slowest.timing.caveat = "; ".join(filter(None, (slowest.timing.caveat, busy)))
    summary = Loader(
        name=name_of(loader),
        batches=slowest.batches,
        batches_delivered=loader.delivered or slowest.batches,
        timing=slowest.timing,
        hot_lines=hot_lines(loader),
        kind=facts.kind,
        path=shown(at.path) if at else "",
        line=at.line if at else 1,
        workers=facts.workers,
        training=loader.trains,
        role=loader.role,
        series=Series(
            _thinned(slowest.waits),
            _thinned(slowest.per_batch("log")),
            _thinned(slowest.per_batch("replay")),
            _usage(loader),
        ),
        stages=stage_times(loader),
        scan=scan_of(loader),
    )
    if recording.timed.ran_to_its_end and loader.leads and not recording.is_rehearsal:
        summary.next_step = next_step(summary, situation_of(loader))
    return summary


def _thinned(seconds: Sequence[float]) -> list[float]:
    """In milliseconds. A long series keeps the worst of each stretch, so that its stalls still show."""
    step = -(-len(seconds) // _MAX_POINTS) or 1
    return [rounded(max(seconds[start : start + step]) * 1000) for start in range(0, len(seconds), step)]


def _usage(loader: LoaderRecord) -> list[Usage]:
    by_role: dict[str, list[ResourceSnapshot]] = {}
    roles: dict[int, str] = {}
    for snapshot in loader.of(ResourceSnapshot):
        if snapshot.descriptors is not None and snapshot.moment == "tick" and snapshot.round <= 1:
            if snapshot.pid not in roles:
                of_rank = f" of rank {snapshot.reader.rank}" if snapshot.reader.rank and snapshot.reader.workers else ""
                role = loader.recording.probed.role(snapshot.pid).removeprefix("the ")
                roles[snapshot.pid] = role + (of_rank if snapshot.reader.worker is not None else "")
            own = by_role.setdefault(roles[snapshot.pid], [])
            if not own or own[0].pid == snapshot.pid:
                own.append(snapshot)
    start = min((own[0].time for own in by_role.values()), default=0)
    return [
        Usage(
            role,
            [rounded(each.time - start) for each in own],
            [each.descriptors or 0 for each in own],
            [rounded(each.private_mb) for each in own if each.private_mb is not None],
        )
        for role, own in sorted(by_role.items())[:_MAX_PROCESSES]
    ]
