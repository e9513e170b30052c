"""The tables by which a dataset numbers its classes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..events.contents import ClassNames
from ..inspection.reach import Held

MAX_CLASSES = 25_000
_MAX_TABLES = 4


def class_names_in(held: Iterable[Held], size: int | None) -> list[ClassNames]:
    """A table with an entry for nearly every sample names the samples, and a global belongs to no one dataset."""
    found: dict[str, ClassNames] = {}
    for each in held:
        if each.path.startswith("dataset.") and each.path.endswith(each.attribute):
            numbers = _numbering(each.value)
            if numbers and (size is None or 2 * len(numbers) <= size):
                kind = "list" if isinstance(each.value, (list, tuple)) else "dict"
                found.setdefault(each.attribute, ClassNames(f"{kind} {each.attribute}", numbers))
    return list(found.values())[:_MAX_TABLES]


def _numbering(value: Any) -> dict[str, int] | None:
    if type(value) not in (dict, list, tuple) or not 2 <= len(value) <= MAX_CLASSES:
        return None
    if not all(isinstance(name, str) for name in value):
        return None
    if type(value) is not dict:
        return {name: number for number, name in enumerate(value)} if len(set(value)) == len(value) else None
    if not all(type(number) is int for number in value.values()):
        return None
    is_dense = len(set(value.values())) == len(value) and max(value.values()) <= len(value) + 4
    return dict(value) if is_dense else None
