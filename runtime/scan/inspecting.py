"""What one sample is made of."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ..inspection.reach import is_a, is_array
from ..samples.values import non_finite_in
from ..samples.walk import fields_of


class Inspected(NamedTuple):
    structure: tuple[str, ...]
    """The path and the type of each field."""
    shapes: tuple[str, ...]
    non_finite: tuple[str, str] | None
    """NaN or infinity, and the first field that holds it."""


class _Field(NamedTuple):
    path: str
    cls: type
    dtype: Any = None
    """Of an array, or the mode of an image."""
    ndim: int | None = None
    shape: tuple[int, ...] | None = None


def inspect_sample(sample: Any, may_be_batch: bool) -> Inspected:
    """The first size of a batch is left out, since the last batch may be shorter."""
    fields, non_finite = [], []
    for path, value in fields_of(sample):
        cls = type(value)
        if is_array(value):
            shape = None if getattr(value, "is_nested", False) else tuple(value.shape)[may_be_batch:]
            fields.append(_Field(path, cls, value.dtype, value.ndim, shape))
        else:
            fields.append(_Field(path, cls, value.mode if is_a(value, "PIL.Image", "Image") else None))
        if cls not in (int, str) and (what := non_finite_in(value)):
            non_finite.append((what, f"sample{path}"))
    return Inspected(*_described(tuple(fields)), min(non_finite, key=lambda each: each[1], default=None))


@functools.lru_cache(maxsize=1024)
def _described(fields: tuple[_Field, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    ordered = sorted(fields, key=lambda field: field.path)
    structure = tuple(f"sample{field.path}: {_type_of(field)}" for field in ordered)
    return structure, tuple(f"sample{field.path}: {field.shape}" for field in ordered if field.shape is not None)


def _type_of(field: _Field) -> str:
    if field.ndim is None:
        return f"{field.dtype} image" if field.dtype else field.cls.__name__
    items = "text" if getattr(field.dtype, "kind", "") in ("U", "S") else str(field.dtype).removeprefix("torch.")
    return f"{field.ndim}-d {items} {field.cls.__name__}"
