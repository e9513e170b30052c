"""Whether two readers repeat each other, from as much of their epochs as is known."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

FEWEST = 8
_MAX_READERS = 64
_NEAR = 2


class Overlap(NamedTuple):
    readers: tuple[int, int]
    shared: int
    compared: int
    same_order: bool
    is_large: bool
    """A fifth or more of the samples, which nothing in the data explains."""
    example: str

    def describe(self, noun: str) -> str:
        order = ", in the same order" if self.same_order else ""
        first, second = self.readers
        return f"{noun}s {first} and {second} both read {self.shared:,} of {self.compared:,} distinct samples{order}"


def is_unique(digests: Sequence[str]) -> bool:
    return len(set(digests) - {""}) >= 0.9 * len(digests)


def find_overlap(readers: Mapping[int, Sequence[str]]) -> Overlap | None:
    """Constant samples and sampling with replacement repeat within one reader as often as between two."""
    found = []
    order = sorted(readers)[:_MAX_READERS]
    # With many readers, each against the first and the next is enough to see any that repeat all or their neighbours.
    pairs = itertools.combinations(order, 2) if len(order) <= FEWEST else _neighbours(order)
    for pair in pairs:
        if overlap := _compare(pair, readers[pair[0]], readers[pair[1]]):
            found.append(overlap)
    return max(found, key=lambda each: (each.same_order, each.shared), default=None)


def _neighbours(order: list[int]) -> Iterable[tuple[int, int]]:
    return dict.fromkeys([*((order[0], each) for each in order[1:]), *itertools.pairwise(order)])


def _compare(pair: tuple[int, int], first: Sequence[str], second: Sequence[str]) -> Overlap | None:
    ours, theirs = set(first) - {""}, set(second) - {""}
    shared, compared, common = ours & theirs, min(len(ours), len(theirs)), min(len(first), len(second))
    if len(shared) < FEWEST:
        return None
    same_order = first[:common] == second[:common]
    is_large = is_unique(first) and is_unique(second) and len(shared) >= 0.2 * compared
    if same_order or is_large or _is_beyond_chance(first, second):
        return Overlap(
            pair, len(shared), compared, same_order, is_large, next(each for each in first if each in shared)
        )
    return None


def _is_beyond_chance(first: Sequence[str], second: Sequence[str]) -> bool:
    """Counted in runs, since whole shards may recur. Twins side by side in the data go to neighbours."""
    places = {digest: place for place, digest in enumerate(second) if digest}
    between = _runs(abs(places.get(digest, place) - place) > _NEAR for place, digest in enumerate(first))
    return between >= FEWEST + 2 + 5 * (_runs(_repeats(first)) + _runs(_repeats(second)))


def _repeats(digests: Sequence[str]) -> Iterable[bool]:
    first_places: dict[str, int] = {}
    return (first_places.setdefault(digest, place) != place for place, digest in enumerate(digests))


def _runs(flags: Iterable[bool]) -> int:
    return sum(flag for flag, _ in itertools.groupby(flags))
