"""For the page: each field of training beside the same field of the other loaders, with the bars of a chart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loadaudit.auditor.report.contents import Field
from loadaudit.auditor.report.data_phrases import percent
from loadaudit.auditor.report.model import Loader, Report

WIDTH, HEIGHT = 240, 54
_SIDE_BY_SIDE = 3


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    title: str


@dataclass(frozen=True)
class Cell:
    field: Field | None
    bars: Sequence[Bar] = ()
    first: str = ""
    """The labels at the two ends of the axis."""
    last: str = ""


@dataclass(frozen=True)
class Table:
    loaders: list[Loader]
    rows: list[tuple[str, list[Cell]]]


def tables_for(report: Report) -> list[Table]:
    """Where there are many loaders, each table begins with the first."""
    loaders = [each for each in report.loaders if each.fields or each.account or each.sources]
    groups = [
        loaders[:1] + loaders[start : start + _SIDE_BY_SIDE - 1] for start in range(1, len(loaders), _SIDE_BY_SIDE - 1)
    ]
    return [_table(group) for group in groups or [loaders] if group]


def _table(loaders: list[Loader]) -> Table:
    rows = []
    for name in dict.fromkeys(field.name for loader in loaders for field in loader.fields):
        fields = [next((field for field in loader.fields if field.name == name), None) for loader in loaders]
        present = [field for field in fields if field]
        chart = _classes if any(field.classes for field in present) else _values
        rows.append((name, [chart(field, present) if field else Cell(None) for field in fields]))
    return Table(loaders, rows)


def _classes(field: Field, all_fields: Sequence[Field]) -> Cell:
    """Each class has one place in all the charts of a row, so that a missing one leaves a gap."""
    names = list(dict.fromkeys(name for each in all_fields for name in each.classes))
    if all(name.lstrip("-").isdecimal() for name in names):
        names.sort(key=lambda name: (name.startswith("-") is False, len(name), name))
    highest, width = max(share for each in all_fields for share in each.classes.values()) or 1, WIDTH / len(names)
    bars = [
        Bar(
            place * width,
            0.85 * width,
            HEIGHT * field.classes[name] / highest,
            f"{name}: {percent(field.classes[name])}",
        )
        for place, name in enumerate(names)
        if name in field.classes
    ]
    return Cell(field, bars, names[0], names[-1])


def _values(field: Field, all_fields: Sequence[Field]) -> Cell:
    """All the charts of a row have one axis, so that another scale is plain."""
    histograms, own = [each.histogram for each in all_fields if each.histogram], field.histogram
    if own is None or not any(own.shares):
        return Cell(field)
    low, high = min(each.low for each in histograms), max(each.high for each in histograms)
    scale, step = WIDTH / ((high - low) or 1), (own.high - own.low) / len(own.shares)
    bars = [
        Bar(
            (own.low + place * step - low) * scale,
            max(0.9 * step * scale, 0.5),
            HEIGHT * share / max(own.shares),
            f"from {own.low + place * step:.3g}: {percent(share)}",
        )
        for place, share in enumerate(own.shares)
    ]
    return Cell(field, bars, f"{low:.3g}", f"{high:.3g}")
