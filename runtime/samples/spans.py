"""Spans of tokens, which name a document however it is packed into rows.

Every span is hashed, and a share of them is kept. Which ones depends on the hash alone, so every reader keeps the same.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from ..inspection.reach import is_array
from .digests import integers_in, raw_bytes

LENGTHS = (8, 32)
"""Short spans fit into short documents. Long ones are rare by chance, also with a small vocabulary."""
_TOKEN_TYPES = ("int64", "int32", "uint32", "uint16")
_MAX_TOKENS = 2**18
_FEWEST_DISTINCT = 4
_ODD = 0x9E3779B97F4A7C15


def is_kept(values: Any, one_in: int) -> Any:
    """For an integer or an array of uint64. What is kept one in 8 is also kept one in 4."""
    return (values * _ODD >> 40) & (one_in - 1) == 0


def tokens_in(value: Any) -> Any:
    """A copy of one row's tokens, or None if it holds none."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    if is_array(value):
        kind = str(value.dtype).removeprefix("torch.")
        is_flat = value.ndim == 1 or (value.ndim == 2 and len(value) == 1)
        data = raw_bytes(value) if kind in _TOKEN_TYPES and is_flat else None
    else:
        kind, data = "int64", integers_in(value) if isinstance(value, list) else None  # type: ignore[assignment]
    if data is None:
        return None
    tokens = numpy.frombuffer(data, kind)
    return tokens.astype("uint64") if len(tokens) <= _MAX_TOKENS else None


def is_text(tokens: Any) -> bool:
    """Not a mask, nor the positions."""
    if tokens is None or len(tokens) < LENGTHS[0] or tokens[:4].tolist() == [0, 1, 2, 3]:
        return False
    return len(set(tokens.tolist())) >= _FEWEST_DISTINCT


class KeptSpans(NamedTuple):
    length: int
    values: bytes
    counts: list[int]
    """For each batch."""


def kept_spans(batches: list[list[Any]], one_in: int) -> list[KeptSpans]:
    """Takes the tokens of each row of each batch. No span crosses from one row into the next."""
    numpy = sys.modules["numpy"]
    rows = [row for batch in batches for row in batch]
    row_ends = numpy.cumsum([len(row) for row in rows])
    batch_ends = numpy.cumsum([sum(map(len, batch)) for batch in batches])
    hashes = (numpy.concatenate(rows) + 1) * _ODD
    hashes ^= hashes >> 29
    found, length = [], 1
    while length < LENGTHS[-1]:
        # Two spans side by side make one of twice the length.
        doubled = hashes[:-length] * pow(_ODD, length, 2**64)
        doubled += hashes[length:]
        hashes, length = doubled, 2 * length
        if length not in LENGTHS:
            continue
        starts = numpy.flatnonzero(is_kept(hashes, one_in))
        lies_in_a_row = row_ends[row_ends.searchsorted(starts, "right")] >= starts + length
        is_padding = hashes[starts] == hashes[starts - 1]
        starts = starts[lies_in_a_row & ~is_padding]
        counts = numpy.diff(starts.searchsorted(batch_ends), prepend=0)
        found.append(KeptSpans(length, hashes[starts].tobytes(), counts.tolist()))
    return found
