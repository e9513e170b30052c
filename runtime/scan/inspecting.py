"""What one sample is made of."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..inspection.reach import attributes_of, is_a, is_array

_MAX_ITEMS, _MAX_DEPTH = 64, 5


def inspect_sample(sample: Any) -> tuple[str, str, str]:
    """Its structure and types, its shapes, and the part that holds NaN, if any."""
    parts = list(_parts("sample", sample, 0))
    structure = ", ".join(dict.fromkeys(f"{path}: {_type_of(value)}" for path, value in parts))
    shapes = ", ".join(dict.fromkeys(f"{path}: {tuple(value.shape)}" for path, value in parts if _has_shape(value)))
    return structure, shapes, next((path for path, value in parts if _has_nan(value)), "")


def _parts(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The items of a list are of one kind, and may be few or many. Those of a tuple each have their place."""
    if hasattr(type(value), "__dataclass_fields__"):
        value = attributes_of(value)
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        for key in sorted(itertools.islice(value, _MAX_ITEMS), key=str):
            yield from _parts(f"{path}[{key!r}]", value[key], depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, tuple):
        for place, item in enumerate(value[:_MAX_ITEMS]):
            yield from _parts(f"{path}[{place}]", item, depth + 1)
    else:
        yield path, value


def _has_shape(value: Any) -> bool:
    return is_array(value) and not getattr(value, "is_nested", False)


def _type_of(value: Any) -> str:
    if is_array(value):
        items = "text" if getattr(value.dtype, "kind", "") in ("U", "S") else str(value.dtype).removeprefix("torch.")
        return f"{value.ndim}-d {items} {type(value).__name__}"
    return f"{value.mode} image" if is_a(value, "PIL.Image", "Image") else type(value).__name__


def _has_nan(value: Any, depth: int = 0) -> bool:
    if is_a(value, "torch", "Tensor"):
        return bool(value.is_floating_point() and value.isnan().any())
    if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        return bool(value.dtype.kind in "fc" and sys.modules["numpy"].isnan(value).any())
    if isinstance(value, (list, tuple, dict)) and depth < _MAX_DEPTH:
        return any(_has_nan(each, depth + 1) for each in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isnan(value)
