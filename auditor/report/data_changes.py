"""Whether a loader now feeds the model something else. What either run has left to chance is never a change."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.auditor.report.contents import FILE_ORIGIN, DataChange, Feed, FieldDigest
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.field_changes import changes_of_structure, paired, shift_of
from loadaudit.auditor.report.model import Loader

SAME, CHANGED, UNDECIDED = "same", "changed", "undecided"
SAMPLES, ORDER, CONTENTS = "samples", "order", "contents"
_SIGMAS = 5


def data_change(old: Loader, new: Loader) -> DataChange:
    if old.feed is None or new.feed is None:
        why = f"the {'old' if old.feed is None else 'new'} report holds no digest of the data"
        return DataChange(new.name, UNDECIDED, details=[why])
    comparison = _Comparison(old, new, old.feed, new.feed)
    if changes := comparison.changes():
        kinds = list(dict.fromkeys(kind for kind, _ in changes))
        return DataChange(new.name, CHANGED, kinds, [text for _, text in changes])
    is_same = comparison.has_same_samples and not comparison.is_order_unknown
    return DataChange(new.name, SAME if is_same else UNDECIDED, details=comparison.remarks)


def _agree(old: list[str], new: list[str]) -> bool | None:
    """Of two series of digests, as far as both go."""
    common = min(len(old), len(new))
    return old[:common] == new[:common] if common else None


class _Pair(NamedTuple):
    """One field in the two reports."""

    old: FieldDigest
    new: FieldDigest
    is_equal: bool | None

    @property
    def names_samples(self) -> bool:
        return bool(self.new.sketch)

    @property
    def overlap(self) -> float | None:
        """The share of its values that both have."""
        if not (self.old.sketch and self.new.sketch and self.old.total and self.new.total):
            return None
        highest = min(max(self.old.sketch), max(self.new.sketch))
        before, after = ({each for each in own.sketch if each <= highest} for own in (self.old, self.new))
        return len(before & after) / max(len(before), len(after))

    @property
    def difference(self) -> str:
        if not self.overlap:
            return "other values"
        return f"other values in {_part(1 - self.overlap)} of the samples"


def _part(share: float) -> str:
    return "a few" if share < 0.05 else f"about {share:.0%}"


class _Comparison:
    def __init__(self, old: Loader, new: Loader, before: Feed, after: Feed) -> None:
        self._old, self._new, self._before, self._after = old, new, before, after
        self._has_same_indices = bool(before.indices) and before.indices == after.indices
        self._has_other_indices = bool(before.indices and after.indices) and not self._has_same_indices
        self._chance_in_data = before.chance_in_data or after.chance_in_data
        # A loader whose epochs all have one order leaves none of it to chance.
        in_order = (each.chance_in_order for each in (before, after) if each.reshuffles is not False)
        self._chance_in_order = self._chance_in_data or next(filter(None, in_order), "")
        fields = ([each for each in feed.fields if not each.is_origin] for feed in (before, after))
        self._fields = [self._pair(*each) for each in paired(*fields)]
        origins = {each.name: each for each in before.fields if each.is_origin}
        self._origins = [self._pair(origins[each.name], each) for each in after.fields if each.name in origins]
        self.has_same_samples = self.is_order_unknown = False
        self.remarks: list[str] = []

    def _pair(self, old: FieldDigest, new: FieldDigest) -> _Pair:
        if old.total and new.total:
            return _Pair(old, new, old.total == new.total)
        is_comparable = self._has_same_indices and bool(old.sketch) == bool(new.sketch)
        return _Pair(old, new, _agree(old.starts, new.starts) if is_comparable else None)

    def changes(self) -> list[tuple[str, str]]:
        """Each with its kind."""
        by_field = changes_of_structure(self._old.fields, self._new.fields)
        if other_samples := self._other_number() or self._other_samples():
            return [(SAMPLES, other_samples), *((CONTENTS, f"`{name}`: {text}") for name, text in by_field.items())]
        order, has_same_order = self._of_order()
        differing = dict.fromkeys(self._differing_batches(has_same_order), "other values") | self._differing_fields()
        has_fair_figures = self._before.is_fair_sample and self._after.is_fair_sample
        for before, after in paired(self._old.fields, self._new.fields):
            is_certain = after.name in differing
            if (is_certain or has_fair_figures) and (shift := shift_of(before, after, is_certain)):
                differing[after.name] = shift
        found = [(CONTENTS, f"`{name}`: {text}") for name, text in (differing | by_field).items()]
        if not found and self._is_paired_otherwise():
            found.append((CONTENTS, "the same values are paired otherwise, as images with other labels are"))
        return found + ([(ORDER, order)] if order else [])

    def _other_number(self) -> str:
        before, after = self._before, self._after
        # Padding and `drop_last` take another few rows with another size of step, which is itself reported.
        has_other_ranks = self._old.world_size != self._new.world_size
        has_other_steps = has_other_ranks or (before.batch_size != after.batch_size and self._new.training)
        for what, old, new, may_be_chance in (
            ("it draws from", before.samples, after.samples, self._chance_in_data or has_other_ranks),
            ("an epoch has", before.in_epoch, after.in_epoch, self._chance_in_order or has_other_steps),
        ):
            allowed = _SIGMAS * math.sqrt(old or 0) if may_be_chance else 0
            if old is not None and new is not None and abs(new - old) > allowed:
                return f"{what} {counted(new, 'sample')}, and before {old:,}"
        return ""

    @property
    def _has_anchor(self) -> bool:
        """Something that tells the samples apart is as it was, so they are the same samples."""
        return any(each.is_equal and each.names_samples for each in (*self._origins, *self._fields))

    def _other_samples(self) -> str:
        differing = [each for each in self._fields if each.is_equal is False]
        if not differing and any(each.is_equal for each in self._fields):
            self.has_same_samples = True
            compared, size = min(self._before.compared, self._after.compared), self._after.samples or 0
            self.remarks.append(
                f"the same {counted(compared, 'sample')}" + (f" of {size:,}" if compared < size else "")
            )
            return ""
        if self._chance_in_data:
            self.remarks.append(f"its samples may be left to chance: {self._chance_in_data}")
            return ""
        if not differing:
            self.remarks.append("too few of the same samples were read in both runs")
            return "it draws other indices" if self._has_other_indices else ""
        naming = [each for each in self._fields if each.names_samples]
        overlap = max((each.overlap or 0 for each in naming), default=0)
        has_other_files = any(each.is_equal is False and each.new.name == FILE_ORIGIN for each in self._origins)
        if self._has_anchor or not (self._has_other_indices or has_other_files or overlap):
            self.has_same_samples = True
            return ""
        return f"{_part(1 - overlap)} of the samples are others" if overlap else "the samples are others"

    def _differing_fields(self) -> dict[str, str]:
        differing = [each for each in self._fields if each.is_equal is False]
        if self._chance_in_data:
            return {each.new.name: each.difference for each in differing if self._has_anchor and each.names_samples}
        # Work may have moved between the dataset and the collator. Every sample then differs, and no batch.
        batches = list(zip(self._before.fixed_batches.values(), self._after.fixed_batches.values(), strict=False))
        has_same_batches = bool(batches) and all(_agree(*pair) for pair in batches)
        moved = [each for each in differing if has_same_batches and each.names_samples and not each.overlap]
        return {each.new.name: each.difference for each in differing if each not in moved}

    def _is_paired_otherwise(self) -> bool:
        before, after = self._before, self._after
        counts = {sum(not each.is_origin for each in feed.fields) for feed in (before, after)}
        are_all_equal = counts == {len(self._fields)} and all(each.is_equal for each in self._fields)
        if self._chance_in_data or not (are_all_equal and before.rows and after.rows):
            return False
        return self._pair(before.rows, after.rows).is_equal is False

    def _of_order(self) -> tuple[str, bool]:
        """How it has changed, if it has, and whether it is known to be the same. Evaluation may come in any order."""
        before, after, trains = self._before, self._after, self._new.training
        if self._old.world_size != self._new.world_size:
            ranks = f"it runs on {counted(self._new.world_size, 'rank')}, and before on {self._old.world_size}"
            return ranks if trains else "", False
        if before.batch_size and after.batch_size and before.batch_size != after.batch_size:
            sizes = f"a batch has {counted(after.batch_size, 'sample')}, and before {before.batch_size:,}"
            return sizes if trains else "", False
        kept = [each for each in self._fields if each.is_equal is not False and each.old.order and each.new.order]
        kept = [each for each in kept if bool(each.old.sketch) == each.names_samples]
        agreements = [_agree(each.old.order, each.new.order) for each in kept]
        if self._has_same_indices and not any(each.names_samples for each in kept):
            agreements.append(_agree(before.index_order, after.index_order))
        is_same = True in agreements and False not in agreements
        if not trains:
            return "", is_same
        if {before.reshuffles, after.reshuffles} == {True, False}:
            return "each epoch now has a new order" if after.reshuffles else "every epoch now has one order", False
        if False in agreements and not self._chance_in_order:
            return "the samples come in another order", False
        if is_same:
            self.remarks.append("in the same order")
        elif self._chance_in_order and self.has_same_samples:
            self.remarks.append(f"its order is left to chance: {self._chance_in_order}")
        elif self.has_same_samples:
            self.is_order_unknown = True
            self.remarks.append("its order could not be compared")
        return "", is_same

    def _differing_batches(self, has_same_order: bool) -> Iterator[str]:
        """What the collator or a wrapper makes of the samples."""
        before, after, series = self._before, self._after, []
        # Fixed indices are the same samples only if the dataset has kept its own order.
        starts = (
            _agree(each.old.starts, each.new.starts) for each in (*self._origins, *self._fields) if each.names_samples
        )
        if self._has_same_indices and any(starts):
            series.append((before.fixed_batches, after.fixed_batches))
        if has_same_order and not (before.chance_in_draws or after.chance_in_draws or self._chance_in_data):
            series.append((before.batches, after.batches))
        for old, new in series:
            yield from (name for name in new if _agree(old.get(name, []), new[name]) is False)
