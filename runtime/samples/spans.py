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
    mixed = values * _ODD
    mixed &= (one_in - 1) << 40
    return mixed == 0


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
    return tokens.copy() if len(tokens) <= _MAX_TOKENS else None


def tokens_by_row(column: Any) -> Any:
    """Those of each row that holds tokens."""
    if is_array(column) and column.ndim == 2 and (tokens := tokens_in(column.reshape(-1))) is not None:
        return tokens.reshape(column.shape)
    return [each for each in map(tokens_in, column) if each is not None]


def row_lengths(rows: Any) -> list[int]:
    return [rows.shape[1]] * len(rows) if is_array(rows) else [len(row) for row in rows]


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


def kept_spans(batches: list[Any], one_in: int) -> list[KeptSpans]:
    """Takes the tokens of each row of each batch. No span crosses from one row into the next."""
    numpy = sys.modules["numpy"]
    lengths = [row_lengths(batch) for batch in batches]
    row_ends = numpy.cumsum([length for batch in lengths for length in batch])
    batch_ends = numpy.cumsum([sum(batch) for batch in lengths])
    pieces = (piece for batch in batches for piece in ([batch.ravel()] if is_array(batch) else batch))
    hashes = numpy.concatenate(list(pieces), dtype="uint64", casting="unsafe")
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
