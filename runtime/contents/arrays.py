"""A bounded copy of a field as a numpy array, whatever holds it."""

from __future__ import annotations

import importlib
import importlib.util
import math
from functools import cache
from typing import Any

from ..inspection.reach import is_a, is_array
from ..inspection.tensors import can_be_read

MAX_TOKENS = 2**20
"""A longer row of tokens, or a larger batch at the loss, is not looked at."""


@cache
def numpy() -> Any:
    """None where the user's interpreter lacks it."""
    return importlib.import_module("numpy") if importlib.util.find_spec("numpy") else None


def is_image_object(value: object) -> bool:
    """One that has not been decoded yet is left alone, since reading it would close its file."""
    if not is_a(value, "PIL.Image", "Image"):
        return False
    own = vars(value)
    return not own.get("tile") and own.get("_im", own.get("im")) is not None


def shape_of(value: Any) -> tuple[int, ...] | None:
    """None for anything but numbers."""
    if is_a(value, "torch", "Tensor"):
        return tuple(value.shape) if can_be_read(value) and not value.is_complex() else None
    if is_array(value) or is_a(value, "numpy", "generic"):
        return tuple(value.shape) if value.dtype.kind in "biuf" else None
    if is_image_object(value):
        return value.height, value.width, len(value.getbands())
    if isinstance(value, list) and value and set(map(type, value)) <= {int, float, bool}:
        return (len(value),)
    return () if type(value) in (float, bool) or (type(value) is int and abs(value) < 2**63) else None


def dtype_of(value: Any) -> str:
    if is_image_object(value):
        return f"{value.mode} image"
    if isinstance(value, list) and value and shape_of(value):
        return f"list of {type(value[0]).__name__}"
    return str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")


def as_numpy(value: Any) -> Any:
    """Takes what has a `shape_of`. The result may share its memory."""
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        # numpy lacks bfloat16 and the floats of one byte.
        return (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    array = numpy().asarray(value)
    return array[..., None] if array.ndim == 2 and is_image_object(value) else array


def thinned(value: Any, most: int, first_axis: int = 0) -> Any:
    """About `most` of its values, evenly spread. Short axes, such as the channels, stay whole."""
    if not is_array(value):
        value = as_numpy(value)
    long_axes = [axis for axis in range(first_axis, value.ndim) if value.shape[axis] > 16]
    size = math.prod(value.shape)
    if size > most and long_axes:
        step = math.ceil((size / most) ** (1 / len(long_axes)))
        value = value[tuple(slice(None, None, step if axis in long_axes else 1) for axis in range(value.ndim))]
    return as_numpy(value)
