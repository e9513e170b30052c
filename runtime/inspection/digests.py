"""Short digests of samples that are equal across processes."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from .reach import attributes_of, is_a

_MAX_ELEMENTS, _MAX_ITEMS, _MAX_DEPTH = 200_000, 512, 6


def digests(sample: object) -> tuple[str, str]:
    """One of the whole sample, and one of its strings alone, which survive augmentation. Empty if unknown."""
    leaves = list(_leaves(sample, 0))
    known = [leaf.encode(errors="replace") if isinstance(leaf, str) else leaf for leaf in leaves if leaf is not None]
    strings = [leaf.encode(errors="replace") for leaf in leaves if isinstance(leaf, str)]
    return digest(*known) if len(known) == len(leaves) else "", digest(*strings)


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12] if parts else ""


def _leaves(value: Any, depth: int) -> Iterator[bytes | str | None]:
    if isinstance(value, (str, bytes)):
        yield value
    elif value is None or isinstance(value, (int, float, complex)):
        yield hex(value).encode() if isinstance(value, int) else repr(value).encode()
    elif is_a(value, "torch", "Tensor"):
        yield _tensor_bytes(value)
    elif is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        yield None if value.dtype.hasobject else value.reshape(-1)[:: value.size // _MAX_ELEMENTS + 1].tobytes()
    elif depth >= _MAX_DEPTH:
        yield None
    elif isinstance(value, (Mapping, list, tuple)):
        for item in itertools.islice(value.values() if isinstance(value, Mapping) else value, _MAX_ITEMS):
            yield from _leaves(item, depth + 1)
    elif hasattr(type(value), "__dataclass_fields__"):
        yield from _leaves(attributes_of(value), depth + 1)
    else:
        yield None


def _tensor_bytes(tensor: Any) -> bytes | None:
    if not tensor.is_cpu or tensor.is_nested or "strided" not in str(tensor.layout):
        return None
    thinned = tensor.detach().reshape(-1)[:: tensor.numel() // _MAX_ELEMENTS + 1].contiguous()
    return ctypes.string_at(thinned.data_ptr(), thinned.numel() * thinned.element_size()) if thinned.data_ptr() else b""
