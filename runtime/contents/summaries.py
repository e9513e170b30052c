"""The figures of each field of a batch. Their cost does not grow with the size of a row."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..events.contents import FieldSummary, Form
from ..inspection.reach import is_array
from ..samples.digests import short_digest
from ..samples.walk import ABSENT, Rows
from .arrays import MAX_TOKENS, as_numpy, dtype_of, numpy, shape_of, thinned
from .forms import IGNORED, channel_axis, form_of
from .padding import attention_mask_among, real_positions

DETAILED_BATCHES = 32
"""These also get a digest and an excerpt."""
_MAX_ROWS, _MAX_VALUES = 32, 2**15
"""Of a field with many values in each row."""
_EXCERPT_ROWS, _EXCERPT_WIDTH = 16, 48
_MAX_CLASSES, _LONGEST_CLASS_NAME = 1024, 60
_FURTHEST_SLIDE = 32


class Summaries:
    """Of one series of batches. A field keeps the form that its first batch shows."""

    def __init__(self, shows_samples: bool) -> None:
        self._shows_samples = shows_samples
        self._forms: dict[str, Form] = {}
        self.batches = 0

    def of(self, rows: Rows) -> list[FieldSummary]:
        self.batches += 1
        found = []
        for name, column in rows.columns.items():
            present = column if is_array(column) else [value for value in column if value is not ABSENT]
            if name not in self._forms:
                self._forms[name] = form_of(present)
            found.append(self._of_field(name, present, rows))
        return found

    def _of_field(self, name: str, column: Any, rows: Rows) -> FieldSummary:
        form, is_detailed = self._forms[name], self.batches <= DETAILED_BATCHES
        shapes = [shape_of(column[0])] if is_array(column) else [shape_of(value) for value in column]
        summary = FieldSummary(name, form, dtype_of(column[0]), _common_shape(shapes))
        if is_detailed:
            summary = summary._replace(digest=short_digest(column))
        if form in (Form.TEXT, Form.PATH):
            return self._with_texts(summary, column)
        if form is Form.OTHER or any(shape is None or 0 in shape for shape in shapes):
            return summary
        if len({len(shape or ()) for shape in shapes}) > 1:
            return summary
        if form in (Form.TOKENS, Form.TARGETS):
            summary = summary._replace(lengths=_token_lengths(form, column, rows))
        values = _sampled_rows(column, is_one_number=form in (Form.INTEGER, Form.NUMBER))
        summary = _with_figures(summary, values)
        if not is_detailed:
            return summary
        return _with_excerpt(summary, values)._replace(slides=form is Form.ARRAY and _slides(column))

    def _with_texts(self, summary: FieldSummary, column: Sequence[Any]) -> FieldSummary:
        texts = [os.fspath(each) for each in column if isinstance(each, (str, os.PathLike))]
        counts = Counter(text for text in texts if len(text) <= _LONGEST_CLASS_NAME)
        classes = [(text if self._shows_samples else short_digest(text), count) for text, count in counts.items()]
        return summary._replace(lengths=[len(text) for text in texts], classes=classes[:_MAX_CLASSES])


def _common_shape(shapes: Sequence[tuple[int, ...] | None]) -> list[int]:
    known = [shape for shape in shapes if shape is not None]
    return [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*known, strict=False)]


def _token_lengths(form: Form, column: Any, rows: Rows) -> list[int]:
    """For targets, how many each row has."""
    if not is_array(column):
        sequences = [as_numpy(row) for row in column]
        return [int((each != IGNORED).sum()) for each in sequences]
    tokens = as_numpy(column).reshape(len(column), -1)
    if form is Form.TARGETS or tokens.size > MAX_TOKENS:
        return list((tokens != IGNORED).sum(axis=1).tolist())
    mask = attention_mask_among(rows.columns.items(), tokens.shape)
    return list(real_positions(tokens, mask).sum(axis=1).tolist())


def _sampled_rows(column: Any, is_one_number: bool) -> Sequence[Any]:
    if is_one_number:
        values = as_numpy(column) if is_array(column) else numpy().array([as_numpy(each).flat[0] for each in column])
        return values.reshape(len(values), -1)  # type: ignore[no-any-return]
    if is_array(column):
        return thinned(column[:_MAX_ROWS], _MAX_VALUES, first_axis=1)  # type: ignore[no-any-return]
    return [thinned(row, _MAX_VALUES // _MAX_ROWS) for row in column[:_MAX_ROWS]]


def _with_figures(summary: FieldSummary, rows: Sequence[Any]) -> FieldSummary:
    np = numpy()
    axis = (
        channel_axis([size if size >= 0 else 2**10 for size in summary.shape]) if summary.form is Form.IMAGE else None
    )
    if axis is not None and summary.shape[axis] > 0:
        by_row = [np.moveaxis(row, axis, 0).reshape(row.shape[axis], -1) for row in rows]
        values = np.concatenate(by_row, axis=1)
    else:
        by_row = []
        values = (np.asarray(rows) if is_array(rows) else np.concatenate([row.ravel() for row in rows])).reshape(1, -1)
    if summary.form in (Form.INTEGER, Form.MASK):
        kinds, counts = np.unique(values.astype(np.int64), return_counts=True)
        summary = summary._replace(
            classes=list(zip(map(str, kinds.tolist()), counts.tolist(), strict=True))[:_MAX_CLASSES]
        )
    values = values.astype(np.float64)
    # Beyond this, a square overflows. Such a value is a marker, as the lowest float in a mask is.
    is_usable = (np.abs(values) < 1e30).all(axis=0)
    if not is_usable.all():
        values, by_row = values[:, is_usable], []
    if not values.size:
        return summary
    return summary._replace(
        low=float(values.min()),
        high=float(values.max()),
        means=values.mean(axis=1).tolist(),
        variances=values.var(axis=1).tolist(),
        row_means=[row.mean(axis=1, dtype=np.float64).tolist() for row in by_row[:_EXCERPT_ROWS]],
    )


def _with_excerpt(summary: FieldSummary, rows: Sequence[Any]) -> FieldSummary:
    np = numpy()
    flat = [row.reshape(-1) for row in rows[:_EXCERPT_ROWS]]
    width = min(_EXCERPT_WIDTH, *map(len, flat))
    with np.errstate(over="ignore"):
        excerpt = np.array([row[np.arange(width) * len(row) // width] for row in flat], np.float32)
    return summary._replace(excerpt=excerpt.tobytes(), excerpt_width=width)


def _slides(column: Any) -> bool:
    if len(column) < 2 or shape_of(column[0]) != shape_of(column[1]):
        return False
    first, second = as_numpy(column[0]), as_numpy(column[1])
    if first.min() == first.max():
        return False
    for before, after in ((first, second), (first.T, second.T)):
        steps = {*range(1, min(len(before) // 2, _FURTHEST_SLIDE) + 1), len(before) // 2} - {0}
        if any((before[step:] == after[:-step]).all() for step in steps):
            return True
    return False
