"""Each reader is its own control: readers overlap only if they share more with each other than each with itself.

Real data repeats by nature, and some samplers by design. Such repeats fall within one reader as often as a random deal
would put them there. Those of a wrong split fall between readers alone.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.identity import Identity, distinct, tally
from loadaudit.auditor.ledger.table import Array, Selection, Values, joined


@dataclass(frozen=True)
class Overlap:
    values: int
    informative: int
    """Those that are not too frequent to show anything."""
    within: int
    between: int
    expected_within: float
    """Had the same values been dealt at random."""
    variance: float
    neighbours: int
    """The repeats between readers that stand at the same place in both."""
    all_have_everything: bool

    @property
    def has_power(self) -> bool:
        return self.informative >= tolerances.INFORMATIVE * self.values

    @property
    def is_clean(self) -> bool:
        """No reader repeats itself, though they repeat each other."""
        return self.between > 0 and self.within <= tolerances.CLEAN_SHARE * self.expected_within

    @property
    def is_significant(self) -> bool:
        shortfall = self.expected_within - self.within
        is_low = self.within <= tolerances.OWN_SHARE * self.expected_within
        return is_low and shortfall > tolerances.SIGMAS * math.sqrt(self.variance)


def readers_of(selection: Selection, identity: Identity, between_ranks: bool) -> list[list[Values]]:
    groups: dict[object, list[Values]] = defaultdict(list)
    for read in selection.reads:
        if read.rows:
            groups[read.rank if between_ranks else read].append(identity.of(read))
    return list(groups.values())


def measure_overlap(readers: list[list[Values]], identity: Identity) -> Overlap:
    flat = [joined([part.values for part in reader]) for reader in readers]
    total = sum(map(len, flat))
    kinds, counts = tally(joined(flat))
    is_repeated = (counts > 1) & (counts <= max(len(readers) + 1, 3))
    informative = int(counts[counts <= max(len(readers) + 1, tolerances.FREQUENT)].sum())
    masks = [np.isin(own, kinds[is_repeated]) for own in flat]
    within = sum(int(mask.sum()) - len(distinct(own[mask])) for own, mask in zip(flat, masks, strict=True))
    shares = np.array([len(own) / max(total, 1) for own in flat])
    expected = 0.0
    for times, samples in zip(*np.unique(counts[is_repeated], return_counts=True), strict=True):
        expected += samples * (times - (1 - (1 - shares) ** times).sum())
    entries = sum(int(mask.sum()) for mask in masks)
    runs = sum(int((np.diff(mask, prepend=False) & mask).sum()) for mask in masks)
    variance = expected * (1 - (shares**2).sum()) * entries / max(runs, 1)
    between = entries - int(is_repeated.sum()) - within
    neighbours = 0 if identity.is_key or not between else _count_neighbours(readers, flat, masks, identity)
    has_everything = all(len(own) >= len(kinds) * tolerances.EXACT for own in flat) and all(
        len(distinct(own)) >= tolerances.EXACT * len(kinds) for own in flat
    )
    return Overlap(total, informative, within, between, expected, variance, neighbours, has_everything)


def _count_neighbours(readers: list[list[Values]], flat: list[Array], masks: list[Array], identity: Identity) -> int:
    """Twins that stand side by side in the data are dealt to different readers every time, which is no chance."""
    if identity.span or identity.one_in > 1:
        places = [joined([np.repeat(np.arange(len(part.counts)), part.counts) for part in own]) for own in readers]
        reach = 1  # In batches.
    else:
        places = [joined([np.arange(len(part.values)) for part in own]) for own in readers]
        reach = tolerances.NEIGHBOURS
    values = joined([own[mask] for own, mask in zip(flat, masks, strict=True)])
    where = joined([own[mask] for own, mask in zip(places, masks, strict=True)])
    owners = joined([np.full(int(mask.sum()), number) for number, mask in enumerate(masks)])
    order = np.lexsort((where, values))
    values, where, owners = values[order], where[order], owners[order]
    return int(((values[1:] == values[:-1]) & (owners[1:] != owners[:-1]) & (np.diff(where) <= reach)).sum())


def share_in_step(selection: Selection, identity: Identity, between_ranks: bool) -> float:
    """The share of the readers that get the same rows as another, in the same order, as far as all were read."""
    reads = [(read, identity.of(read).values) for read in selection.reads if read.rows]
    reads = [(read, values) for read, values in reads if len(values) >= tolerances.FEWEST]
    common = min((len(values) for _, values in reads), default=0)
    owners: dict[bytes, list[object]] = defaultdict(list)
    for read, values in reads:
        if len(distinct(values[: min(common, 4096)])) >= tolerances.FEWEST:
            # A fixed seed leaves each reader's first row free.
            owners[values[1:common].astype(np.uint64).tobytes()].append(read.rank if between_ranks else read)
    twins = sum(len(own) for own in owners.values() if len(set(own)) > 1)
    return twins / max(len(reads), 1)


def draw_in_step(readers: list[list[Values]]) -> bool:
    """Whether two readers make the same draws, though augmentation leaves only some of their rows equal."""
    pairs = itertools.combinations([own[0].values for own in readers[:4]], 2)
    return any(_agree_by_place(first, second) for first, second in pairs)


def _agree_by_place(first: Array, second: Array) -> bool:
    window = tolerances.STEP_WINDOW
    length = min(len(first), len(second), 64 * window) // window * window
    if length < 2 * window:
        return False
    start = first[: len(distinct(first)) // 2]
    if len(distinct(start)) >= tolerances.EXACT * len(start):
        return False  # It goes through its data in passes, where twins that stand side by side agree in this way too.
    first, second = first[:length], second[:length]
    is_equal = first == second
    if is_equal.reshape(-1, window).any(axis=1).mean() < tolerances.EXACT:
        return False
    by_chance = max(int((first == np.roll(second, shift)).sum()) for shift in range(1, window + 1))
    return bool(is_equal.sum() > 2 * by_chance + tolerances.FEWEST)


def batches_overlap(values: Values) -> bool:
    """Whether each batch shares rows with the next, though not with itself nor with batches far away."""
    batches = [set(each.tolist()) for each in np.split(values.values, np.cumsum(values.counts[:256]))[:-1]]
    if len(batches) < tolerances.FEWEST or sum(map(len, batches)) < tolerances.EXACT * values.counts[:256].sum():
        return False

    def sharing(distance: int) -> float:
        pairs = list(zip(batches, batches[distance:], strict=False))
        return sum(first != second and not first.isdisjoint(second) for first, second in pairs) / len(pairs)

    far = max(len(batches) // 2, min(max(map(len, batches)), len(batches) - 1))
    return sharing(1) >= tolerances.OVERLAPPING_BATCHES and (sharing(far) <= sharing(1) / 4 or _slides(batches))


def _slides(batches: list[set[int]]) -> bool:
    """With batches larger than their number, all share rows, but ever fewer the further apart they are."""
    shared = [len(batches[0] & each) for each in batches]
    is_falling = all(nearer >= further for nearer, further in itertools.pairwise(shared))
    return is_falling and shared[1] > shared[-1] + tolerances.FEWEST // 2


def uniform_copies(values: Array) -> int:
    """How often nearly every sample comes, or 0 if they differ in that."""
    times, samples = Counter(tally(values)[1].tolist()).most_common(1)[0]
    is_uniform = samples >= max(tolerances.FEWEST, tolerances.UNIFORM_COPIES * len(distinct(values)))
    return times if is_uniform else 0
