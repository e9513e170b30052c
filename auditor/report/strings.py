"""Every string of a report, at any depth."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import Any


def strings_in(tree: object) -> Iterator[str]:
    """Every string in a tree of dataclasses and containers."""
    pending = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif value is None or isinstance(value, (int, float)):
            continue
        elif isinstance(value, (list, tuple, set, frozenset)):
            pending += value
        elif isinstance(value, dict):
            pending += value.items()
        elif dataclasses.is_dataclass(value):
            pending += [getattr(value, field.name) for field in dataclasses.fields(value)]


def with_strings(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """A copy of such a tree, with each string changed. `change` also gets the name of the field that holds it."""
    if isinstance(value, enum.Enum):
        return value
    if isinstance(value, str):
        return change(value, field)
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [with_strings(item, change, field) for item in value]
        rebuild = getattr(value, "_make", type(value))  # A named tuple has its own way.
        return rebuild(items)
    if isinstance(value, dict):
        return dict(with_strings(list(value.items()), change, field))
    if dataclasses.is_dataclass(value):
        record = copy.copy(value)
        for each in dataclasses.fields(value):
            # Unlike `setattr`, this works on a frozen record too.
            object.__setattr__(record, each.name, with_strings(getattr(value, each.name), change, each.name))
        return record
    return value
