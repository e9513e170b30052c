"""From stack samples to the lines that loading spends its time on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.model import HotLine
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.recording import Event, Recording
from loadaudit.runtime.origins import USER, Frame

Place = tuple[str, int]
_FEWEST_SECONDS = 0.1
_SMALLEST_SHARE = 0.02
_MAX_LINES = 10


def hot_lines(run: Recording, loader: Event) -> list[HotLine]:
    rows = list(_rows(run, loader))
    clean = [row for row in rows if not row["probed"]]
    if sum(row["seconds"] for row in clean) >= _FEWEST_SECONDS:
        rows = clean
    total = sum(row["seconds"] for row in rows)
    seconds: dict[Place, float] = defaultdict(float)
    cpu: dict[Place, float] = defaultdict(float)
    beneath: dict[Place, Counter[str]] = defaultdict(Counter)
    slow = [each for event in run.of("lines") for each in event["slow"]]
    for row in rows if total >= _FEWEST_SECONDS else ():
        at = Frame(*row["at"])
        for place, part in _holders_of_gil(at, slow) if row["late"] else [((at.path, at.line), 1.0)]:
            seconds[place] += row["seconds"] * part
            cpu[place] += row["seconds"] * part * row["on_cpu"]
            beneath[place][row["beneath"] if place == at[:2] else ""] += round(row["seconds"] * part * 1000)
    found = []
    for place in sorted(seconds, key=lambda each: -seconds[each])[:_MAX_LINES]:
        if seconds[place] >= _SMALLEST_SHARE * total:
            scope = run.sources.scope_at(*place)
            kind = "cpu" if cpu[place] * 2 >= seconds[place] else "wait"
            shares = round(seconds[place] / total, 3), round(cpu[place] / total, 3)
            details = (
                scope.qualified_name if scope else "",
                run.sources.line(*place).strip(),
                beneath[place].most_common(1)[0][0],
            )
            found.append(HotLine(shown(place[0]), place[1], shares[0], kind, shares[1], *details))
    return found


def _rows(run: Recording, loader: Event) -> Iterator[Event]:
    for event in run.stages[0].of("spots"):
        for row in event["rows"]:
            if row["helper"]:
                # Another child process counts only where nothing else does the loading.
                belongs = not loader["workers"] and not (run.is_command and loader.get("is_data_loader"))
            else:
                belongs = (
                    not run.is_command or run.loader_of({**event, "loader": row["loader"]})["key"] == loader["key"]
                )
            if belongs:
                yield row


def _holders_of_gil(at: Frame, slow: list[Event]) -> list[tuple[Place, float]]:
    """Python lets go of the GIL only at a call or a loop, so after `x = a ** b` the sampler sees a later line.

    The tracer has timed the lines themselves, and knows which lines follow each slow one.
    """
    here = [at.path, at.line]
    weights: dict[Place, float] = defaultdict(float)
    for each in slow:
        if each["at"] == here or here in each["followers"] or at.origin != USER:
            weights[each["at"][0], each["at"][1]] += each["cpu"]
    return [(place, weight / sum(weights.values())) for place, weight in weights.items()] or [((at.path, at.line), 1.0)]
