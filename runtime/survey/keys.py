"""Which samples of a map-style dataset a loader draws from."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..inspection.description import as_integer, length_of, samplers_of
from ..inspection.reach import attributes_of
from ..inspection.samplers import listed_indices
from ..samples.digests import short_digest
from ..samples.keys import KeyEncoder

MAX_KEYS, _DIGESTED = 2**18, 4096
_READ_IN_A_SECOND = 10_000
_REACH_EVERY_INDEX = {"BatchSampler", "SequentialSampler", "RandomSampler", "SeedableRandomSampler"}


class Keys(NamedTuple):
    chosen: Sequence[Any]
    """In an order that makes any start of them a fair sample."""
    size: int | None
    """Of all that there are, where that is known."""
    digest: str = ""
    """Where they are all the indices, in an order that any run repeats."""


def reaches_every_index(loader: Any) -> bool:
    samplers = list(samplers_of(loader))
    is_capped = any(attributes_of(each).get("_num_samples") for each in samplers)
    return not is_capped and all(type(each).__name__ in _REACH_EVERY_INDEX for each in samplers)


def keys_of(loader: Any, sampled: Iterable[Any], seconds: float) -> Keys:
    """`sampled` is what its sampler yields in an epoch. Any other sampler than torch's own may itself be the split."""
    size = length_of(loader.dataset)
    if size is not None and reaches_every_index(loader):
        return _in_fixed_order(loader, range(size))
    keys: list[Any] = []
    deadline, is_whole = time.monotonic() + seconds, True
    listed = listed_indices(loader)
    # Walking a long list of indices in a fork copies its pages, so no more are taken than the time could serve.
    is_too_long = (length_of(loader._index_sampler) or 0) * (loader.batch_size or 1) > 4 * MAX_KEYS
    most = seconds * _READ_IN_A_SECOND if is_too_long else 4 * MAX_KEYS
    for index in sampled if listed is None else ():
        keys += [index] if loader.batch_sampler is None else index
        if len(keys) > min(most, 4 * MAX_KEYS) or time.monotonic() > deadline:
            is_whole = False
            break
    keys = keys if listed is None else list(listed)
    indices = {as_integer(key) for key in keys}
    if None in indices:
        return Keys(keys[:MAX_KEYS], len(keys) if is_whole else None)
    if not is_whole:
        return Keys(list(dict.fromkeys(keys))[:MAX_KEYS], size)
    return _in_fixed_order(loader, sorted(index for index in indices if index is not None))


def _in_fixed_order(loader: Any, indices: Sequence[int]) -> Keys:
    spread = _Spread(indices)
    beneath = KeyEncoder(loader.dataset).encode(spread[:_DIGESTED])[1] if indices else b""
    return Keys(spread, len(indices), short_digest([len(indices), bytes(beneath)]))


class _Spread(Sequence[int]):
    """The indices in steps of about 0.618 of their number, which meets each once and costs nothing to set up."""

    def __init__(self, indices: Sequence[int]) -> None:
        self._indices = indices
        self._step = next(
            step for step in range(int(0.618 * len(indices)) + 1, 2**62) if math.gcd(step, len(indices) or 1) == 1
        )

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        return self._indices[range(len(self))[place] * self._step % len(self)]
