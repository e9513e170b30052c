"""Geometry for the HTML page's line charts. The template draws them as SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from loadaudit.auditor.report.model import Loader

WIDTH, HEIGHT, LEFT, BOTTOM, TOP, RIGHT = 460, 190, 46, 34, 10, 14
_MAX_LINES = 8
Line = tuple[str, Sequence[float], Sequence[float]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: list[tuple[str, str]]
    """A label, and its points as SVG takes them."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def charts_for(loader: Loader) -> list[Chart]:
    series = loader.series

    def per_batch(label: str, values: list[float]) -> Line:
        return label, range(1, len(values) + 1), values

    usage = series.usage[:_MAX_LINES]
    found = [
        _chart("Wait for each batch (ms)", "batch", [per_batch("wait", series.wait_ms)]),
        _chart(
            "Step time, log against replay (ms)",
            "batch",
            [per_batch("log", series.log_ms), per_batch("replay", series.replay_ms)],
        )
        if series.replay_ms
        else None,
        _chart("Open descriptors", "seconds", [(each.process, each.seconds, each.descriptors) for each in usage]),
        _chart("Private memory (MB)", "seconds", [(each.process, each.seconds, each.memory_mb) for each in usage]),
    ]
    return [chart for chart in found if chart]


def _ticks(highest: float) -> list[float]:
    rough = max(highest, 1e-3) / 4
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough)
    return [step * index for index in range(math.ceil(max(highest, 1e-3) / step) + 1)]


def _chart(title: str, x_label: str, lines: list[Line]) -> Chart | None:
    lines = [line for line in lines if min(len(line[1]), len(line[2])) > 1]
    if not lines:
        return None
    x_ticks, y_ticks = _ticks(max(max(xs) for _, xs, _ in lines)), _ticks(max(max(ys) for _, _, ys in lines))

    def x(value: float) -> float:
        return round(LEFT + value / x_ticks[-1] * (WIDTH - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - value / y_ticks[-1] * (HEIGHT - BOTTOM - TOP), 1)

    drawn = [(label, " ".join(f"{x(a)},{y(b)}" for a, b in zip(xs, ys, strict=False))) for label, xs, ys in lines]
    return Chart(
        title,
        x_label,
        drawn,
        [(x(tick), f"{tick:g}") for tick in x_ticks],
        [(y(tick), f"{tick:g}") for tick in y_ticks],
    )
