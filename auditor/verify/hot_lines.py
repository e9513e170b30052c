"""From stack samples to the lines that loading spends its time on."""

from __future__ import annotations

from collections import Counter, defaultdict

from loadaudit.auditor.report.model import HotLine
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.timing import ProfileTicks, SlowLine, Spot
from loadaudit.runtime.origins import Frame

Place = tuple[str, int]
FEWEST_SECONDS = 0.1
_SMALLEST_SHARE = 0.02
_MAX_LINES = 10


def samples_of(loader: LoaderRecord) -> list[ProfileTicks]:
    """Another child process counts only where nothing else does the loading."""
    return [
        each
        for each in loader.of(ProfileTicks, loader.recording.timed)
        if not (each.in_helper and loader.facts.workers)
    ]


def spots_of(loader: LoaderRecord) -> list[tuple[Spot, float]]:
    return [pair for event in samples_of(loader) for pair in event.spots]


def hot_lines(loader: LoaderRecord) -> list[HotLine]:
    spots, sources, slow = spots_of(loader), loader.recording.sources, loader.recording.of(SlowLine)
    total = sum(spent for _, spent in spots)
    seconds: dict[Place, float] = defaultdict(float)
    cpu: dict[Place, float] = defaultdict(float)
    beneath: dict[Place, Counter[str]] = defaultdict(Counter)
    for spot, spent in spots if total >= FEWEST_SECONDS else ():
        for place, part in _holders_of_gil(spot.at, slow if spot.late else []):
            seconds[place] += spent * part
            cpu[place] += spent * part * spot.on_cpu
            beneath[place][spot.beneath if place == spot.at[:2] else ""] += round(spent * part * 1000)
    return [
        HotLine(
            path=shown(place[0]),
            line=place[1],
            share=round(seconds[place] / total, 3),
            kind="cpu" if cpu[place] * 2 >= seconds[place] else "wait",
            cpu_share=round(cpu[place] / total, 3),
            function=scope.qualified_name if (scope := sources.scope_at(*place)) else "",
            source=sources.line(*place).strip(),
            beneath=beneath[place].most_common(1)[0][0],
        )
        for place in sorted(seconds, key=lambda each: -seconds[each])[:_MAX_LINES]
        if seconds[place] >= _SMALLEST_SHARE * total
    ]


def _holders_of_gil(at: Frame, slow: list[SlowLine]) -> list[tuple[Place, float]]:
    """Python lets go of the GIL only at a call or a loop, so after `x = a ** b` the profiler sees a later line.

    The tracer has timed the lines themselves, and knows which lines follow each slow one.
    """
    weights: dict[Place, float] = defaultdict(float)
    for each in slow:
        if each.at.path == at.path and at.line in (each.at.line, *each.followers):
            weights[each.at.path, each.at.line] += each.cpu
    return [(place, weight / sum(weights.values())) for place, weight in weights.items()] or [((at.path, at.line), 1.0)]
