"""What one sample is made of."""

from __future__ import annotations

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


def inspect_sample(sample: Any, may_be_batch: bool) -> Inspected:
    """The first size of a batch is left out, since the last batch may be shorter."""
    fields = sorted(((f"sample{path}", value) for path, value in fields_of(sample)), key=lambda field: field[0])
    structure = tuple(f"{path}: {_type_of(value)}" for path, value in fields)
    arrays = [(path, value) for path, value in fields if is_array(value) and not getattr(value, "is_nested", False)]
    shapes = tuple(f"{path}: {tuple(value.shape[may_be_batch:])}" for path, value in arrays)
    for path, value in fields:
        if what := non_finite_in(value):
            return Inspected(structure, shapes, (what, path))
    return Inspected(structure, shapes, None)


def _type_of(value: Any) -> str:
    if is_array(value):
        items = "text" if getattr(value.dtype, "kind", "") in ("U", "S") else str(value.dtype).removeprefix("torch.")
        return f"{value.ndim}-d {items} {type(value).__name__}"
    return f"{value.mode} image" if is_a(value, "PIL.Image", "Image") else type(value).__name__
