"""What a sampler hands to the dataset: indices, or records such as tuples and cuts."""

from __future__ import annotations

import array
import contextlib
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ..events.samples import Kind
from ..inspection.description import beneath_subsets, length_of
from ..inspection.reach import is_array
from .digests import digest_of
from .walk import fields_of, is_scalar, named_parts


def keys_in(index: Any, is_batched: bool) -> list[Any]:
    """Without automatic batching, a sampler may still yield a group of keys, which the dataset turns into a batch."""
    if is_array(index):
        return list(index.tolist()) if index.ndim else [index.item()]
    if is_batched:
        return list(index)
    if is_scalar(index) or isinstance(index, Mapping) or length_of(index) is None or not hasattr(index, "__iter__"):
        return [index]
    items = list(index)
    is_one_record = isinstance(index, tuple) and all(map(is_scalar, items))
    return [index] if is_one_record else items


class KeyEncoder:
    """An index is given in terms of the dataset beneath any `Subset`, so that different splits can be compared."""

    def __init__(self, dataset: Any) -> None:
        self._tables = beneath_subsets(dataset)[1]

    def encode(self, keys: Sequence[Any]) -> tuple[Kind, array.array[int]]:
        with contextlib.suppress(TypeError, OverflowError, IndexError):
            indices = keys
            for table in self._tables:
                indices = [table[index] for index in indices]
            return Kind.INDEX, array.array("I", indices)
        digests = [int.from_bytes(digest_of(_naming_part(key)), sys.byteorder) for key in keys]
        # A record that holds a name means the same sample in any process. A tuple of numbers may not.
        is_named = any(isinstance(value, str) for _, value in fields_of(keys[0]))
        return Kind.RECORD if is_named else Kind.TUPLE, array.array("Q", digests)


def _naming_part(key: Any) -> Any:
    """Of a record with a name, its own plain fields. Deeper down, samplers note the rank that it was dealt to."""
    plain = [value for _, value in named_parts(key) or () if is_scalar(value)]
    return plain if any(isinstance(value, str) for value in plain) else key
