"""A bounded cache of batches that hands out a fresh copy each time."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ..inspection.reach import CONTAINERS, attributes_of, is_a
from .devices import is_pinned

DEFAULT_BATCHES = 20
MAX_BYTES = 256 * 2**20
_MAX_ROUND = 200
_LEAVES = (str, int, float, type, ModuleType, FunctionType, BuiltinFunctionType)


class ReplayCache:
    """Holds at most `max_bytes` of batches, and as much again of copies. One batch is always kept."""

    def __init__(self, max_batches: int = DEFAULT_BATCHES, max_bytes: int = MAX_BYTES) -> None:
        self.batches: list[Any] = []
        self.is_full = False
        self._max_batches, self._max_bytes = max_batches, max_bytes
        self._bytes = self.largest = self._served = 0
        self.copies: list[Any] = []

    def add(self, batch: Any) -> None:
        size = sum(map(_size, parts_of(batch)))
        if self.batches and self._bytes + size > self._max_bytes:
            self.is_full = True
            return
        self.batches.append(copy_batch(batch))
        self._bytes, self.largest = self._bytes + size, max(self.largest, size)
        self.is_full = len(self.batches) >= self._max_batches

    def make_copies(self, wanted: int) -> None:
        """A round of them, to be popped from `copies`."""
        count = min(wanted, _MAX_ROUND, max(1, self._max_bytes // max(self.largest, 1)))
        numbers = reversed(range(self._served, self._served + count))
        self.copies = [copy_batch(self.batches[number % len(self.batches)]) for number in numbers]
        self._served += count

    def rewind(self) -> None:
        self.copies, self._served = [], 0


def copy_batch(batch: Any) -> Any:
    # deepcopy alone would unpin a tensor, and copy all the storage behind a view.
    tensors = [part for part in parts_of(batch) if is_a(part, "torch", "Tensor")]
    return copy.deepcopy(batch, {id(tensor): _copy_tensor(tensor) for tensor in tensors})


def _copy_tensor(tensor: Any) -> Any:
    copied = tensor.detach().clone()
    if is_pinned(tensor):
        copied = copied.pin_memory()
    return copied.requires_grad_() if tensor.requires_grad else copied


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    if isinstance(value, CONTAINERS):
        inner = value.values() if isinstance(value, dict) else value
    elif isinstance(value, _LEAVES) or is_a(value, "torch", "Tensor"):
        return
    else:
        inner = attributes_of(value).values()
    for item in inner:
        yield from parts_of(item, seen)


def _size(part: Any) -> int:
    if is_a(part, "torch", "Tensor"):
        return int(part.numel() * part.element_size())
    if is_a(part, "PIL.Image", "Image"):
        return int(part.width * part.height * 4)
    return int(part.nbytes) if is_a(part, "numpy", "ndarray") else sys.getsizeof(part)
