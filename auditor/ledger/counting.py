"""Totals over what several readers hold. A set of samples is the bits of an integer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Holding(NamedTuple):
    samples: int
    seen: int

    @property
    def repeats(self) -> int:
        return self.samples - self.seen.bit_count()


class Totals(NamedTuple):
    delivered: int
    union: int
    twice: int
    """The samples that more than one reader holds."""
    within: int
    """Repeats inside single readers."""

    @property
    def distinct(self) -> int:
        return self.union.bit_count()

    @property
    def between(self) -> int:
        return self.delivered - self.distinct - self.within


def add_up(holdings: Sequence[Holding]) -> Totals:
    union = twice = 0
    for holding in holdings:
        twice |= union & holding.seen
        union |= holding.seen
    return Totals(sum(each.samples for each in holdings), union, twice, sum(each.repeats for each in holdings))


def holdings_of(readers: Sequence[Sequence[str]]) -> tuple[list[Holding], list[str]]:
    """Returns the digest that each bit stands for, too."""
    digests = list(dict.fromkeys(each for reader in readers for each in reader))
    members = (set(reader) for reader in readers)
    bits = (int("".join("01"[each in own] for each in reversed(digests)) or "0", 2) for own in members)
    return [Holding(len(reader), seen) for reader, seen in zip(readers, bits, strict=True)], digests


def lowest(bits: int, count: int = 3) -> list[int]:
    found: list[int] = []
    while bits and len(found) < count:
        found.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return found
