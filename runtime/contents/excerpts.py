"""Small copies of rows, for `--show-samples`. They are drawn on the other side of the process boundary."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ..events.contents import Excerpt, Form
from ..inspection.reach import is_array
from ..samples.walk import ABSENT, Rows
from .arrays import as_numpy, numpy, shape_of
from .forms import IGNORED, channel_axis, form_of
from .tokenizers import decoded

_MAX_FIELDS, _MAX_NUMBERS, _MAX_CHARACTERS = 12, 256, 300
_ENDS_OF_A_LONG_ROW = 256
"""In tokens. The end of a row is where its answer, its end token and its padding are."""
_SHORTEST_FOLDED_RUN = 8


def excerpts_of(rows: Rows, most: int, side: int, tokenizer: Any, is_target: Any = None) -> list[list[Excerpt]]:
    """The first rows. `is_target` marks positions of the first field of tokens, where no field of targets does."""
    columns = {name: column for name, column in list(rows.columns.items())[:_MAX_FIELDS] if column[0] is not ABSENT}
    forms = {name: form_of(column) for name, column in columns.items()}
    tokens = next((name for name, form in forms.items() if form is Form.TOKENS), None)
    found = []
    for row in range(min(rows.size, most)):
        values = {name: column[row] for name, column in columns.items() if column[row] is not ABSENT}
        excerpts = []
        for name, value in values.items():
            if name == tokens and shape_of(value):
                marks = is_target[row] if is_target is not None else _marks_among(values, forms, value)
                excerpts.append(
                    Excerpt(name, Form.TOKENS, pieces=_pieces(as_numpy(value).reshape(-1), marks, tokenizer))
                )
            elif tokens is None or shape_of(value) != shape_of(values.get(tokens)):
                excerpts.append(_excerpt(name, forms[name], value, side))
        found.append(excerpts)
    return found


def _marks_among(values: dict[str, Any], forms: dict[str, Form], tokens: Any) -> Any:
    for name, value in values.items():
        if (forms[name] is Form.TARGETS or "labels" in name) and shape_of(value) == shape_of(tokens):
            return as_numpy(value).reshape(-1) != IGNORED
    return None


def _pieces(tokens: Any, marks: Any, tokenizer: Any) -> list[tuple[str, bool]]:
    marked = list(zip(tokens.tolist(), [False] * len(tokens) if marks is None else marks.tolist(), strict=False))
    units: list[tuple[int | str, bool]] = []
    for (token, is_target), run in itertools.groupby(marked):
        count = len(list(run))
        folded = [(token, is_target), (f" \u00d7{count} ", is_target)]
        units += folded if count >= _SHORTEST_FOLDED_RUN else [(token, is_target)] * count
    if len(units) > 2 * _ENDS_OF_A_LONG_ROW:
        gap = f" \u2026 {len(units) - 2 * _ENDS_OF_A_LONG_ROW:,} more tokens \u2026 "
        units = [*units[:_ENDS_OF_A_LONG_ROW], (gap, False), *units[-_ENDS_OF_A_LONG_ROW:]]
    pieces = []
    for (is_remark, is_target), group in itertools.groupby(units, lambda unit: (isinstance(unit[0], str), unit[1])):
        items: list[Any] = [unit[0] for unit in group]
        pieces.append(("".join(items) if is_remark else decoded(tokenizer, items), is_target))
    return pieces


def _excerpt(name: str, form: Form, value: Any, side: int) -> Excerpt:
    shape = shape_of(value)
    if shape is None or numpy() is None:
        text = value if isinstance(value, str) else repr(value) if form is Form.PATH else f"<{type(value).__name__}>"
        return Excerpt(name, form, pieces=[(text[:_MAX_CHARACTERS], False)])
    if form in (Form.IMAGE, Form.MASK) and len(shape) > 1:
        return _picture(name, form, value, side)
    numbers = as_numpy(value.reshape(-1)[:_MAX_NUMBERS] if is_array(value) else value).reshape(-1)[:_MAX_NUMBERS]
    return Excerpt(name, form, list(shape), numbers.astype("float32").tobytes())


def _picture(name: str, form: Form, value: Any, side: int) -> Excerpt:
    """Of a volume or a clip, the slice in the middle."""
    array = as_numpy(value)
    axis = channel_axis(array.shape)
    array = array[..., None] if axis is None else numpy().moveaxis(array, axis, -1)
    if array.ndim == 4:
        array = array[len(array) // 2]
    step = math.ceil(max(array.shape[:2]) / side)
    small = array[::step, ::step]
    return Excerpt(name, form, list(small.shape), small.astype("float32").tobytes(), list(array.shape[:2]))
