"""Fetch a few samples again and again, and see whether what the dataset stores for them drifts."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..events.dry_run import StoredSampleChanged
from ..inspection.description import beneath_subsets, length_of
from ..inspection.reach import Held, is_array, reachable
from ..origins import USER, Stack, frame_at, locate
from ..samples.digests import short_digest
from .reading import FixedSeedReader

_INDICES, _FIRST_ITEMS, _MAX_STORES = 4, 8, 64


def find_drift(loader: Any, seconds: float) -> StoredSampleChanged | None:
    """A cache changes only at the first fetch, and a counter does not change the sample."""
    reader, deadline = FixedSeedReader(beneath_subsets(loader.dataset)[0]), time.monotonic() + seconds
    stores = [each for each in reachable({"dataset": reader.dataset}) if _is_store(each.value)][:_MAX_STORES]
    for index in range(min(_INDICES, length_of(reader.dataset) or 0)) if stores else ():
        states, samples = [_states(stores)], []
        for _ in range(3):
            samples.append(short_digest(reader.read(index, seed=index)))
            states.append(_states(stores))
            if states[-1] == states[-2]:
                break
        else:
            drifting = [
                held for held, *own in zip(stores, *states, strict=True) if own[0] != own[1] != own[2] != own[3]
            ]
            if drifting and samples[0] != samples[1] != samples[2]:
                return StoredSampleChanged(drifting[0].path, index, _writer(reader, drifting[0], index))
        if time.monotonic() > deadline:
            break
    return None


def _is_store(value: Any) -> bool:
    if is_array(value):
        return bool(value.ndim) and not (hasattr(value, "is_shared") and value.is_shared() and value.ndim == 1)
    return type(value) in (list, tuple, dict)


def _states(stores: list[Held]) -> list[list[str]]:
    return [list(_items(held.value)) for held in stores]


def _items(store: Any) -> Iterator[str]:
    """A plain number that changes is a counter, and an item that is added is a log."""
    items = store[:_FIRST_ITEMS] if is_array(store) else store.values() if type(store) is dict else store
    kept = [each for each in itertools.islice(items, _FIRST_ITEMS) if not isinstance(each, (int, float, str))]
    is_counters = is_array(store) and store.ndim == 1 and "int" in str(store.dtype)
    return iter(()) if is_counters else (short_digest(each) for each in kept[:_INDICES])


def _writer(reader: FixedSeedReader, store: Held, index: int) -> Stack:
    """The last line of the user's that began before the store changed."""
    before = list(_items(store.value))
    latest: list[Any] = []
    found: list[Any] = []

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if found or locate(frame.f_code.co_filename)[1] != USER:
            return None
        if latest and list(_items(store.value)) != before:
            found.extend(latest)
        at = frame.f_back if event == "return" and frame.f_back else frame
        latest[:] = [frame_at(at.f_code.co_filename, at.f_lineno, at.f_code.co_name)]
        return trace

    sys.settrace(trace)
    try:
        reader.read(index, seed=index)
    finally:
        sys.settrace(None)
    return (*found, *store.lines(()))
