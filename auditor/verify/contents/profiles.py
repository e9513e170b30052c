"""Each field's figures, pooled over the batches that were checked."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from loadaudit.auditor.ledger.table import Array
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import BatchSeen, FieldSummary, Form, ModelFed

ENOUGH_ROWS = 64
"""With so many in the first epoch, later ones would only count the same rows again."""
_BITS_OF_A_MEASUREMENT, _BITS_OF_A_LETTER = 16, 2


def field_name(path: str, holder: str = "batch") -> str:
    """`labels` for a key or an attribute, and `batch[0]` for a place."""
    plain = path.replace("['", ".").replace("']", "")
    return plain[1:] if plain.startswith(".") else holder + plain


class Profile:
    def __init__(self, batches: Sequence[tuple[int, FieldSummary]]) -> None:
        """Takes each batch's number of rows, and its summary of the field."""
        self.summaries = [summary for _, summary in batches]
        self.first = self.summaries[0]
        self.path, self.form, self.dtype = self.first.name, self.first.form, self.first.dtype
        self.rows = sum(rows for rows, _ in batches)
        measured = [(rows, each) for rows, each in batches if each.means]
        measured = [(rows, each) for rows, each in measured if len(each.means) == len(measured[0][1].means)]
        self._measured = [each for _, each in measured]
        self._weights = np.array([rows for rows, _ in measured], float)

    @property
    def has_figures(self) -> bool:
        return bool(self._measured)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @cached_property
    def shape(self) -> list[int | None]:
        by_axis = zip(*(each.shape for each in self.summaries), strict=False)
        return [sizes[0] if len(set(sizes)) == 1 and sizes[0] >= 0 else None for sizes in by_axis]

    @cached_property
    def low(self) -> float:
        return min(each.low or 0 for each in self._measured)

    @cached_property
    def high(self) -> float:
        return max(each.high or 0 for each in self._measured)

    @cached_property
    def means(self) -> Array:
        """By channel."""
        return np.average([each.means for each in self._measured], axis=0, weights=self._weights)

    @cached_property
    def deviations(self) -> Array:
        spreads = [np.array(each.variances) + (each.means - self.means) ** 2 for each in self._measured]
        return np.sqrt(np.average(spreads, axis=0, weights=self._weights))

    @property
    def mean(self) -> float:
        return float(self.means.mean())

    @property
    def deviation(self) -> float:
        return math.sqrt(float((self.deviations**2).mean()))

    @cached_property
    def row_means(self) -> Array:
        return np.array([row for each in self._measured for row in each.row_means], float)

    @cached_property
    def classes(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for each in self.summaries:
            found.update(dict(each.classes))
        return found

    @cached_property
    def lengths(self) -> Array:
        return np.array([length for each in self.summaries for length in each.lengths], np.int64)

    @cached_property
    def positions(self) -> int:
        """Of rows of tokens, with their padding."""
        return sum(
            len(each.lengths) * each.shape[-1] if each.shape and each.shape[-1] >= 0 else sum(each.lengths)
            for each in self.summaries
        )

    @cached_property
    def excerpt(self) -> Array:
        """Some values of some rows."""
        parts = [
            np.frombuffer(each.excerpt, np.float32).reshape(-1, each.excerpt_width)
            for each in self.summaries
            if each.excerpt
        ]
        width = min((part.shape[1] for part in parts), default=0)
        return np.concatenate([part[:, :width] for part in parts]) if parts else np.zeros((0, 0), np.float32)

    @cached_property
    def bits(self) -> float:
        """The information in a row, were its values independent."""
        if self.form in (Form.TEXT, Form.PATH):
            return _BITS_OF_A_LETTER * float(np.median(self.lengths)) if len(self.lengths) else 0
        rows = np.unique(np.nan_to_num(self.excerpt), axis=0) if self.excerpt.size else self.excerpt
        total = 0.0
        for column in rows.T:
            is_measured = len(np.unique(column)) > len(column) / 2 and bool((column != column.round()).any())
            total += _BITS_OF_A_MEASUREMENT if is_measured else entropy(column)
        return total

    @property
    def slides(self) -> bool:
        """Its rows are windows over a series, in their order."""
        detailed = [each.slides for each in self.summaries if each.excerpt]
        return sum(detailed) > len(detailed) / 2

    @cached_property
    def is_bucketed(self) -> bool:
        """The rows of a batch are far more alike in length than all rows are."""
        batches = [each.lengths for each in self.summaries if len(each.lengths) > 1]
        if self.form is Form.TOKENS and batches:
            return float(np.mean([np.var(each) for each in batches])) < float(self.lengths.var()) / 4
        return False


def entropy(values: Array) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-(shares * np.log2(shares)).sum())


def _pooled(events: Sequence[BatchSeen | ModelFed]) -> dict[str, Profile]:
    by_path: dict[str, list[tuple[int, FieldSummary]]] = defaultdict(list)
    for event in events:
        for summary in event.fields:
            by_path[summary.name].append((event.rows, summary))
    return {path: Profile(batches) for path, batches in by_path.items()}


def profiles_of(loader: LoaderRecord) -> dict[str, Profile]:
    """Of the batches that the loop received, by the path of the field."""
    return loader.derived(_of_batches)


def model_profiles_of(loader: LoaderRecord) -> dict[str, dict[str, Profile]]:
    """Of the arguments that its batches became, by the class of the model."""
    return loader.derived(_of_models)


def _of_batches(loader: LoaderRecord) -> dict[str, Profile]:
    events = loader.of(BatchSeen)
    first_epoch = [each for each in events if each.reader.epoch <= 1]
    return _pooled(first_epoch if sum(each.rows for each in first_epoch) >= ENOUGH_ROWS else events)


def _of_models(loader: LoaderRecord) -> dict[str, dict[str, Profile]]:
    events = loader.of(ModelFed)
    return {
        model: _pooled([each for each in events if each.model == model])
        for model in dict.fromkeys(each.model for each in events)
    }
