"""Short digests of samples that are equal across processes."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ..events.samples import Sample
from .reach import attributes_of, is_a, is_array

_MAX_ELEMENTS, _MAX_ITEMS, _MAX_DEPTH, _LABEL_LENGTH = 200_000, 512, 6, 40


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12] if parts else ""


def digest_sample(sample: object) -> Sample:
    leaves = list(_leaves(sample, 0))
    known = [leaf.encode(errors="replace") if isinstance(leaf, str) else leaf for leaf in leaves if leaf is not None]
    strings = [leaf for leaf in leaves if isinstance(leaf, str)]
    return Sample(
        digest(*known) if len(known) == len(leaves) else "",
        digest(*(each.encode(errors="replace") for each in strings)),
        strings[0][-_LABEL_LENGTH:] if strings else str(sample)[:_LABEL_LENGTH] if type(sample) is int else "",
    )


def digest_rows(batch: object) -> list[Sample]:
    """The samples of a collated batch, or the batch as one sample where it cannot be split."""
    columns = list(_columns(batch, 0))
    lengths = {len(column) for column in columns}
    if len(lengths) == 1 and 0 < max(lengths) <= 8 * _MAX_ITEMS:
        return [digest_sample([column[row] for column in columns]) for row in range(max(lengths))]
    return [digest_sample(batch)]


def _columns(value: Any, depth: int) -> Iterator[Any]:
    """A part that is no column counts as an empty one."""
    if is_array(value):
        yield value if value.ndim else ()
    elif depth >= _MAX_DEPTH:
        yield ()
    elif isinstance(value, Mapping) or hasattr(type(value), "__dataclass_fields__"):
        for each in (value if isinstance(value, Mapping) else attributes_of(value)).values():
            yield from _columns(each, depth + 1)
    elif not isinstance(value, (list, tuple)):
        yield ()
    elif depth == 0 and all(is_array(each) or isinstance(each, (list, tuple)) for each in value):
        parts = [column for each in value for column in _columns(each, depth + 1)]
        yield from parts if len({len(column) for column in parts}) == 1 else [value]
    else:
        yield value


def _leaves(value: Any, depth: int) -> Iterator[bytes | str | None]:
    if isinstance(value, (str, bytes)):
        yield value
    elif value is None or isinstance(value, (int, float, complex)):
        yield hex(value).encode() if isinstance(value, int) else repr(value).encode()
    elif is_a(value, "torch", "Tensor"):
        yield _tensor_bytes(value)
    elif is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        yield None if value.dtype.hasobject else value.flat[:: value.size // _MAX_ELEMENTS + 1].tobytes()
    elif isinstance(value, os.PathLike):
        yield os.fspath(value)
    elif is_a(value, "PIL.Image", "Image"):
        yield None if getattr(value, "tile", None) else value.tobytes()  # Reading a lazy image would close its file.
    elif depth >= _MAX_DEPTH:
        yield None
    elif isinstance(value, (Mapping, list, tuple)):
        for item in itertools.islice(value.values() if isinstance(value, Mapping) else value, _MAX_ITEMS):
            yield from _leaves(item, depth + 1)
    elif hasattr(type(value), "__dataclass_fields__") or is_a(value, "torch_geometric.data", "Data"):
        yield from _leaves(attributes_of(value), depth + 1)
    else:
        yield None


def _tensor_bytes(tensor: Any) -> bytes | None:
    if not tensor.is_cpu or tensor.is_nested or "strided" not in str(tensor.layout):
        return None
    if tensor.numel() > _MAX_ELEMENTS or not tensor.is_contiguous():
        tensor = tensor.detach().reshape(-1)[:: tensor.numel() // _MAX_ELEMENTS + 1].contiguous()
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size()) if tensor.data_ptr() else b""
