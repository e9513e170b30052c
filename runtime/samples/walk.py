"""The one walk over a sample or a batch. It gives a sample's fields, and a batch's rows as columns."""

from __future__ import annotations

import enum
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..inspection.reach import attributes_of, is_a, is_array

_SCALARS = (str, bytes, bytearray, int, float, complex, type(None), os.PathLike, enum.Enum)
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)
_WITHOUT_PARTS = (*_SCALARS, *_CODE, list, set, frozenset)
_MAX_DEPTH = 5
_MAX_FIELDS = 64
"""A mapping or a tuple with more items is a collection, and counts as one field."""
_MAX_LISTED_FIELDS = 4
"""`default_collate` turns a tuple into a list. A longer list of like items holds samples, and not fields."""
_FLAT_TOKENS = 32
"""One-dimensional integers are a flat row of tokens from this length on, and below it a batch of ids or labels."""


class Rows(NamedTuple):
    size: int
    columns: dict[str, Any]
    """By the field's path: an array or a list, with one item for each row, or `ABSENT` where a row lacks it."""


ABSENT = object()


def is_scalar(value: object) -> bool:
    if isinstance(value, _SCALARS) or is_a(value, "numpy", "generic"):
        return True
    return is_array(value) and not value.ndim  # type: ignore[attr-defined]


def named_parts(value: Any) -> list[tuple[str, Any]] | None:
    """The items of a mapping, a tuple or an object, each with its step in a path. None for anything else."""
    if is_array(value) or isinstance(value, _WITHOUT_PARTS):
        return None
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, tuple):
        return [(f"[{position}]", item) for position, item in enumerate(value)]
    if is_a(value, "PIL.Image", "Image"):
        return None
    if is_a(value, "pandas", "DataFrame"):
        return [(f"[{name!r}]", column.to_numpy()) for name, column in value.items()]
    if is_a(value, "pyarrow", "Table") or is_a(value, "pyarrow", "RecordBatch"):
        return named_parts(value.to_pydict())
    return [(f".{name}", item) for name, item in attributes_of(value).items()] or None


def fields_of(sample: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each part of a sample that is not taken apart further, with its path."""
    if depth == 0 and _is_list_of_fields(sample):
        sample = tuple(sample)
    parts = named_parts(sample) if depth < _MAX_DEPTH else None
    if not parts or len(parts) > _MAX_FIELDS:
        yield path, sample
        return
    for step, part in parts:
        yield from fields_of(part, path + step, depth + 1)


def _is_list_of_fields(value: Any) -> bool:
    if not isinstance(value, list) or not 0 < len(value) <= _MAX_FIELDS:
        return False
    forms = {(type(item), getattr(item, "dtype", None), getattr(item, "ndim", None)) for item in value}
    if len(forms) > 1:
        return not all(map(is_scalar, value))
    if not is_array(value[0]) or not value[0].ndim:
        return False
    return len(value) <= _MAX_LISTED_FIELDS and len(set(map(_length, value))) == 1


def rows_of_samples(samples: Sequence[Any]) -> Rows:
    if samples and all(map(is_array, samples)):
        return Rows(len(samples), {"": list(samples)})
    columns: dict[str, Any] = {}
    for row, sample in enumerate(samples):
        for path, value in fields_of(sample):
            if path not in columns:
                columns[path] = [ABSENT] * len(samples)
            columns[path][row] = value
    return Rows(len(samples), columns)


def rows_of_batch(batch: Any, expected: int | None = None) -> Rows:
    """Split what a loop receives into rows. `expected` is their number, where a sampler or a setting suggests one.

    What is no batch, such as one image with its label or one flat row of tokens, is a single row.
    """
    if isinstance(batch, list) and not _is_list_of_fields(batch) and not _is_collated_pair(batch):
        if not _is_flat_row([batch], len(batch), expected):
            return rows_of_samples(batch)
        return rows_of_samples([batch])
    fields = dict(_batch_fields(batch, "", 0))
    size = _count_rows(list(fields.values()), expected)
    if size is None:
        return rows_of_samples([batch])
    columns = {}
    for path, value in fields.items():
        if _length(value) != size:
            continue  # It describes the whole batch.
        if is_array(value):
            columns[path] = value
        else:
            columns |= {path + inner: column for inner, column in rows_of_samples(value).columns.items()}
    return Rows(size, columns)


def _is_collated_pair(batch: list[Any]) -> bool:
    """As `[images, texts]`, where each is a list of the same length."""
    if not 1 < len(batch) <= _MAX_LISTED_FIELDS or not all(isinstance(item, (list, tuple)) and item for item in batch):
        return False
    kinds = [{type(each) for each in item} for item in batch]
    are_columns = all(len(own) == 1 for own in kinds) and len(set().union(*kinds)) > 1
    return are_columns and len(set(map(len, batch))) == 1


def _batch_fields(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (list, tuple)) and depth > 0:
        # Inside a batch, a sequence holds one item for each row, unless it holds several arrays of rows.
        are_columns = _is_list_of_fields(list(value)) and _length(value[0]) != len(value)
        parts = named_parts(tuple(value)) if are_columns else None
    else:
        parts = named_parts(tuple(value) if isinstance(value, list) else value)
    if not parts or depth >= _MAX_DEPTH or (isinstance(value, tuple) and len(value) > _MAX_FIELDS):
        yield path, value
        return
    for step, part in parts:
        yield from _batch_fields(part, path + step, depth + 1)


def _length(value: Any) -> int | None:
    if is_array(value):
        return len(value) if value.ndim and not getattr(value, "is_nested", False) else None
    return len(value) if isinstance(value, (list, tuple)) else None


def _count_rows(values: list[Any], expected: int | None) -> int | None:
    """The leading size that the fields agree on, or None where they make up one sample."""
    sized = [value for value in values if _length(value) is not None]
    votes = Counter(map(len, sized))
    if not votes:
        return None
    if expected in votes:
        return expected
    size, agreeing = votes.most_common(1)[0]
    has_label = any(is_scalar(value) and value is not None for value in values)
    if isinstance(sized[0], list) and len(sized) == 1 and size and not is_scalar(sized[0][0]):
        return size  # A list of samples, whatever describes it.
    if len(sized) == 1 and _holds_rows_of_tokens(sized[0]):
        return size  # A number beside them, such as the step, describes the batch.
    if agreeing == 1 and (len(votes) > 1 or has_label or _is_image(sized[0])):
        return None
    return None if _is_flat_row(sized, size, expected, has_label) else size


def _holds_rows_of_tokens(value: Any) -> bool:
    is_integer = str(getattr(value, "dtype", "")).endswith(("int32", "int64"))
    return is_integer and value.ndim == 2 and value.shape[1] >= _FLAT_TOKENS


def _is_image(value: Any) -> bool:
    if not is_array(value) or value.ndim != 3:
        return False
    first, middle, last = value.shape
    return bool(middle >= 16 and ((first in (1, 3) and last >= 16) or (last == 3 and first >= 16)))


def _is_flat_row(sized: list[Any], size: int, expected: int | None, has_label: bool = False) -> bool:
    """Whether one-dimensional numbers are one vector or one row of tokens, and not a number for each of many rows."""
    if size == expected or not size:
        return False
    kinds = {_kind_of_numbers(value) for value in sized}
    if None in kinds:
        return False
    return has_label or size >= _FLAT_TOKENS or kinds == {float}


def _kind_of_numbers(value: Any) -> type | None:
    if not is_array(value):
        return type(value[0]) if value and type(value[0]) in (int, float) else None
    if value.ndim != 1 or getattr(value.dtype, "kind", "") in ("O", "S", "U"):
        return None
    return float if "float" in str(value.dtype) else int
