"""A bounded cache of batches that hands out a fresh copy each time."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ..inspection.reach import CONTAINERS, attributes_of, is_a
from .devices import is_on_gpu, is_pinned, spare_bytes, uses_gpu

DEFAULT_BATCHES = 20
MAX_BYTES = 256 * 2**20
_MAX_ROUND = 200
# Of a device's spare memory. The rest is for fragmentation, for a larger step, and for other ranks on the same card.
_DEVICE_SHARE = 0.25
_LEAVES = (str, int, float, type, ModuleType, FunctionType, BuiltinFunctionType)


class _Kept(NamedTuple):
    batch: Any
    """With all its tensors on the host."""
    devices: dict[int, Any]
    """By the `id` of a tensor, the GPU that it came from."""


class _Copy(NamedTuple):
    batch: Any
    versions: list[tuple[Any, int]]
    """Each tensor that an earlier copy has too, with torch's count of the writes to it."""


class ReplayCache:
    """Holds at most `max_bytes` of batches, and as much again of copies. One batch is always kept.

    The batches are kept on the host. Only the copies go to a GPU, and only as many as it has room for.
    """

    def __init__(self, max_batches: int = DEFAULT_BATCHES, max_bytes: int = MAX_BYTES) -> None:
        self.batches: list[_Kept] = []
        self.is_full = False
        self._max_batches, self._max_bytes = max_batches, max_bytes
        self._bytes = self.largest = self.most_tensors = self._served = 0
        self.largest_on_gpu = 0
        """The most bytes that a batch had on a GPU when it came."""
        self._largest_besides_tensors = 0
        self._round: list[_Copy] = []
        """The next copy is the last."""
        self._step_writes = False

    def add(self, batch: Any) -> None:
        size, tensors = sum(map(_size, parts_of(batch))), _tensors_of(batch)
        if self.batches and self._bytes + size > self._max_bytes:
            self.is_full = True
            return
        self.batches.append(_keep(batch))
        self._bytes, self.largest = self._bytes + size, max(self.largest, size)
        self.most_tensors = max(self.most_tensors, len(tensors))
        self.largest_on_gpu = max(self.largest_on_gpu, sum(map(_size, filter(is_on_gpu, tensors))))
        self._largest_besides_tensors = max(self._largest_besides_tensors, size - sum(map(_size, tensors)))
        self.is_full = len(self.batches) >= self._max_batches

    def has_copy(self) -> bool:
        """Whether `take` has one. Copies that share their tensors are dropped once a step has written to those."""
        if self._round and any(tensor._version != version for tensor, version in self._round[-1].versions):
            self._round, self._step_writes = [], True
        return bool(self._round)

    def take(self) -> Any:
        return self._round.pop().batch

    def make_copies(self, wanted: int) -> None:
        """A round of them, for `take`.

        The clock stands between rounds, which empties a GPU's queue, so a short round would hide how steps overlap.
        Where too few copies fit, a round for a GPU therefore goes on with the tensors of those that do.
        """
        wanted = min(wanted, _MAX_ROUND)
        count = min(wanted, self._copies_that_fit())
        numbers = range(self._served, self._served + count)
        own = [_restore(self.batches[number % len(self.batches)]) for number in numbers]
        self._served += count
        copies = [_Copy(batch, []) for batch in own]
        if count < wanted and self._may_share(own):
            wanted = min(wanted, self._max_bytes // max(self._largest_besides_tensors, 1))
            copies += [_share(own[number % count]) for number in range(count, wanted)]
        self._round = copies[::-1]

    def serve_all(self, copies: int, then: Any) -> None:
        """Make a last round, which ends with a batch that cannot be copied."""
        self._step_writes = True  # There is no later round to fall back on.
        self.make_copies(copies)
        self._round.insert(0, _Copy(then, []))

    def _copies_that_fit(self) -> int:
        count = self._max_bytes // max(self.largest, 1)
        for device in {device for kept in self.batches for device in kept.devices.values()}:
            count = min(count, int(_DEVICE_SHARE * spare_bytes(device)) // max(self.largest_on_gpu, 1))
        return max(count, 1)

    def _may_share(self, batches: list[Any]) -> bool:
        if self._step_writes or not uses_gpu():
            return False
        return not any(tensor.is_inference() for tensor in _tensors_of(batches))  # Those count no writes.

    def rewind(self) -> None:
        self._round, self._served = [], 0


def _keep(batch: Any) -> _Kept:
    devices: dict[int, Any] = {}

    def to_host(tensor: Any) -> Any:
        if not is_on_gpu(tensor):
            return _clone(tensor)
        on_host = _copy_to(tensor, "cpu")
        devices[id(on_host)] = tensor.device
        return on_host

    return _Kept(copy_batch(batch, to_host), devices)


def _restore(kept: _Kept) -> Any:
    def to_its_place(tensor: Any) -> Any:
        if id(tensor) in kept.devices:
            return _copy_to(tensor, kept.devices[id(tensor)])
        return _clone(tensor)

    return copy_batch(kept.batch, to_its_place)


def _share(batch: Any) -> _Copy:
    versions = [(tensor, tensor._version) for tensor in _tensors_of(batch)]
    return _Copy(copy_batch(batch, lambda tensor: tensor.detach()), versions)


def _clone(tensor: Any) -> Any:
    copied = _copy_to(tensor, tensor.device) if _has_small_gaps(tensor) else tensor.detach().clone()
    return copied.pin_memory() if is_pinned(tensor) else copied


def _copy_to(tensor: Any, device: Any) -> Any:
    """With the strides of a slice such as `rows[:, :-1]`. With others, a compiled model would be compiled again."""
    tensor = tensor.detach()
    if not _has_small_gaps(tensor):
        return tensor.to(device)
    return tensor.new_empty_strided(tensor.shape, tensor.stride(), device=device).copy_(tensor)


def _has_small_gaps(tensor: Any) -> bool:
    if tensor.is_nested or tensor.layout is not sys.modules["torch"].strided or 0 in tensor.stride():
        return False
    extent = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return bool(tensor.numel() < extent <= 2 * tensor.numel())


def copy_batch(batch: Any, copy_tensor: Callable[[Any], Any] = _clone) -> Any:
    # deepcopy alone would unpin a tensor, and copy all the storage behind a view.
    copies = {}
    for tensor in _tensors_of(batch):
        copies[id(tensor)] = copy_tensor(tensor)
        if tensor.requires_grad:
            copies[id(tensor)].requires_grad_()
    return copy.deepcopy(batch, copies)


def _tensors_of(batch: Any) -> list[Any]:
    return [part for part in parts_of(batch) if is_a(part, "torch", "Tensor")]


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
