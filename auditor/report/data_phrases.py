"""The words for what a loader's batches hold."""

from __future__ import annotations

from collections.abc import Sequence

from loadaudit.auditor.report.contents import DataChange, Field, SourceShare
from loadaudit.auditor.report.escaping import counted

_SHOWN_CLASSES, _SHOWN_SOURCES = 4, 5


def shape_of(field: Field) -> str:
    return "x".join("N" if size is None else str(size) for size in field.shape) or "one value"


def type_of(field: Field) -> str:
    return f"{field.dtype} {shape_of(field)}" if field.shape else field.dtype


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def _numbers(values: Sequence[float]) -> str:
    return " ".join(f"{value:.3g}" for value in values[:4]) + (" ..." if values[4:] else "")


def figures_of(field: Field) -> list[str]:
    """The most telling first."""
    found = []
    if lengths := field.lengths:
        unit = "tokens" if field.form == "tokens" else "characters"
        spread = f"{lengths.min:,} to {lengths.max:,} {unit}, median {lengths.median:,}"
        found.append(spread if lengths.min < lengths.max else f"{lengths.max:,} {unit}")
        found += [f"{percent(lengths.padding)} padding"] if lengths.padding else []
        found += [f"{percent(lengths.at_limit)} of rows at the limit"] if lengths.at_limit else []
    if field.targets is not None:
        found.append(f"{percent(field.targets)} of tokens are targets")
        found += [f"{percent(field.empty_rows)} of rows have none"] if field.empty_rows else []
    if field.classes:
        shares = ", ".join(f"{name}: {percent(share)}" for name, share in field.classes.items())
        if len(field.classes) > _SHOWN_CLASSES:
            shares = f"the commonest {percent(max(field.classes.values()))}"
        found.append(f"{counted(field.class_count or len(field.classes), 'class')} ({shares})")
    elif field.min is not None and field.max is not None and field.targets is None and not field.lengths:
        found += [
            f"from {field.min:.3g} to {field.max:.3g}",
            f"mean {_numbers(field.mean)}",
            f"deviation {_numbers(field.std)}",
        ]
    return found


def field_summary(field: Field) -> str:
    return f"{field.name}  {type_of(field)}: {', '.join(figures_of(field))}".removesuffix(": ")


def sources_summary(sources: Sequence[SourceShare]) -> str:
    listed = ", ".join(f"{each.name} {percent(each.share)}" for each in sources[:_SHOWN_SOURCES])
    return listed + (f", and {len(sources) - _SHOWN_SOURCES:,} more" if sources[_SHOWN_SOURCES:] else "")


def data_change(change: DataChange) -> tuple[str, str]:
    """A label and a line."""
    label = {"same": "same data", "changed": "data changed"}.get(change.verdict, "data undecided")
    return label, f"{change.loader}: {'; '.join(change.details)}"
