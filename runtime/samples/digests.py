"""Eight-byte digests of any value, which are equal across processes."""

from __future__ import annotations

import array
import contextlib
import ctypes
import enum
import os
import sys
import zlib
from hashlib import sha256
from typing import Any

from ..inspection.reach import is_a, is_array
from .walk import ABSENT, is_scalar, named_parts

WIDTH = 8
OF_ABSENT = bytes(WIDTH)
OF_UNREAD = (1).to_bytes(WIDTH, sys.byteorder)
"""Stands for a value that was not looked at, or that shows nothing of what it holds."""
_BLOCK = 2**14
_MAX_DEPTH = 12


class Digested(bytes):
    """Stands for a value whose digest it is."""


class _Opaque(Exception):
    """The value keeps its contents where Python cannot see them."""


def digest_bytes(data: bytes | memoryview) -> bytes:
    if len(data) > _BLOCK:
        # A checksum of each block reads every byte too, in about half the time.
        sums = [zlib.crc32(data[start : start + _BLOCK]) for start in range(0, len(data), _BLOCK)]
        data = array.array("I", sums).tobytes()
    return sha256(data).digest()[:WIDTH]


def digest_of(value: Any) -> bytes:
    if value is ABSENT:
        return OF_ABSENT
    if type(value) is Digested:
        return value
    try:
        return _digest(value, 0, set())
    except _Opaque:
        return OF_UNREAD


def short_digest(value: Any) -> str:
    return digest_of(value).hex()


def digest_column(column: Any) -> bytes:
    """The digests of its rows, end to end."""
    if is_array(column) and len(column) and (data := raw_bytes(column)):
        step = len(data) // len(column)
        return b"".join([digest_bytes(data[start : start + step]) for start in range(0, len(data), step)])
    return b"".join(map(digest_of, column))


def stacked(column: Any) -> Any:
    """Small arrays of one kind as one array, which has the same digests and is read several times as fast."""
    torch, numpy, first = sys.modules.get("torch"), sys.modules.get("numpy"), column[0]
    if type(column) is not list or any(type(each) is not type(first) for each in column):
        return column
    if torch and type(first) is torch.Tensor:
        is_plain = all(each.is_cpu and each.layout is torch.strided and not each.is_nested for each in column)
        stack = torch.stack if is_plain and not first.is_quantized else None
    else:
        stack = numpy.array if numpy and type(first) is numpy.ndarray and first.dtype.kind in "biuf" else None
    if stack is None or not 0 < first.nbytes <= _BLOCK or len({(each.shape, each.dtype) for each in column}) > 1:
        return column
    return stack(column)


def raw_bytes(value: Any) -> memoryview | None:
    """The elements of a dense tensor or array, without a copy where they lie in order."""
    if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
        if value.dtype.hasobject or (value.dtype.kind in "SU" and value.ndim):
            return None
        return memoryview(sys.modules["numpy"].ascontiguousarray(value).reshape(-1).view("u1"))
    if value.is_nested or value.is_meta or value.layout is not sys.modules["torch"].strided:
        return None
    if not (value.is_cpu and value.is_contiguous()):
        value = value.detach().cpu().contiguous()
    if not value.data_ptr():
        return None
    elements = (ctypes.c_ubyte * (value.numel() * value.element_size())).from_address(value.data_ptr())
    elements.owner = value
    return memoryview(elements).cast("B")


def integers_in(items: list[Any] | tuple[Any, ...]) -> array.array[int] | None:
    if items and type(items[0]) is int:
        with contextlib.suppress(TypeError, OverflowError):
            return array.array("q", items)
    return None


def _digest(value: Any, depth: int, on_the_way: set[int]) -> bytes:
    data = _own_bytes(value)
    if data is not None:
        return digest_bytes(data)
    if id(value) in on_the_way or depth > _MAX_DEPTH:
        return OF_ABSENT
    parts = []
    on_the_way.add(id(value))
    items = _items(value)
    for item in items:
        with contextlib.suppress(_Opaque):
            parts.append(_digest(item, depth + 1, on_the_way))
    on_the_way.remove(id(value))
    if items and not parts:
        raise _Opaque
    return digest_bytes(b"".join(sorted(parts) if isinstance(value, (set, frozenset)) else parts))


def _own_bytes(value: Any) -> bytes | memoryview | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if is_array(value) or is_a(value, "numpy", "generic"):
        return raw_bytes(value)
    if isinstance(value, (bytes, bytearray, array.array)):
        return memoryview(value).cast("B")
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    if isinstance(value, int) and not isinstance(value, enum.Enum):
        return hex(value).encode()  # `repr` refuses a very long one.
    if is_scalar(value):
        return repr(value).encode(errors="surrogatepass")
    if isinstance(value, (list, tuple)) and (integers := integers_in(value)):
        return memoryview(integers).cast("B")
    if is_a(value, "PIL.Image", "Image"):
        if getattr(value, "tile", None):  # Reading a lazy image would close its file.
            return _own_bytes(getattr(value, "filename", "")) or None
        return bytes(value.tobytes())
    return None


def _items(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(value)
    if is_a(value, "numpy", "ndarray"):
        return list(value.flat)
    if is_a(value, "torch", "Tensor"):
        return _tensor_items(value)
    if is_a(value, "jax", "Array"):
        return [sys.modules["numpy"].asarray(value)]
    if (parts := named_parts(value)) is None:
        raise _Opaque
    return [item for _, item in parts]


def _tensor_items(tensor: Any) -> list[Any]:
    if tensor.is_nested:
        return list(tensor.unbind())
    if not tensor.numel():
        return []
    if tensor.is_meta or tensor.layout is sys.modules["torch"].strided:
        raise _Opaque
    sparse = tensor.to_sparse().coalesce()
    return [sparse.indices(), sparse.values()]
