"""Find NaN and infinity."""

from __future__ import annotations

import math
import sys
from typing import Any

from ..inspection.reach import is_a
from ..inspection.tensors import can_be_read
from .walk import named_parts

NAN, INFINITY = "NaN", "infinity"
_MAX_DEPTH = 6


def non_finite_in(value: Any, depth: int = 0) -> str | None:
    """`NAN` or `INFINITY`, if the value holds one anywhere."""
    if isinstance(value, float):
        return None if math.isfinite(value) else NAN if math.isnan(value) else INFINITY
    if is_a(value, "torch", "Tensor"):
        return _in_tensor(value)
    if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        numpy = sys.modules["numpy"]
        if value.dtype.kind not in "fc" or numpy.isfinite(value).all():
            return None
        return NAN if numpy.isnan(value).any() else INFINITY
    if depth >= _MAX_DEPTH:
        return None
    if isinstance(value, list):
        items = value if set(map(type, value)) - {int, str} else []
    else:
        items = [item for _, item in named_parts(value) or ()]
    return next(filter(None, (non_finite_in(item, depth + 1) for item in items)), None)


def _in_tensor(tensor: Any) -> str | None:
    if not (can_be_read(tensor) and tensor.is_floating_point()) or tensor.element_size() < 2:
        return None
    tensor = tensor.detach() if tensor.requires_grad else tensor
    # A sum is many times quicker than a test of each element, and is finite unless one is not or it overflows.
    if math.isfinite(tensor.sum().item()) or tensor.isfinite().all():
        return None
    return NAN if tensor.isnan().any() else INFINITY
