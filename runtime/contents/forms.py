"""What a field is. Its name says nothing: only its type, its shape and its values count."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ..events.contents import Form
from ..samples.spans import is_text
from .arrays import MAX_TOKENS, as_numpy, is_image_object, numpy, shape_of, thinned

IGNORED = -100
"""The label that torch's losses ignore by default, and that the ecosystem marks positions with."""
_SMALLEST_SIDE, _MOST_CHANNELS, _MOST_CLASSES = 8, 16, 32
_LOOKED_AT = 8


def channel_axis(shape: Sequence[int]) -> int | None:
    """Of an image, a volume or a clip. None for a plain height and width."""
    if len(shape) < 3:
        return None
    if shape[-1] <= 4 < shape[0]:
        return len(shape) - 1
    return 1 if len(shape) == 4 and shape[1] in (1, 3) and shape[0] > 4 else 0


def has_image_shape(shape: Sequence[int]) -> bool:
    axis = channel_axis(shape)
    sides = [size for place, size in enumerate(shape) if place != axis]
    if not 2 <= len(sides) <= 3 or min(sides[-2:]) < _SMALLEST_SIDE:
        return False
    # Steps by features, or several such tables, are seldom square.
    is_square = sides[-1] == sides[-2]
    return is_square if axis is None else shape[axis] <= (_MOST_CHANNELS if is_square else 4)


def form_of(rows: Sequence[Any]) -> Form:
    """Takes some rows of the field."""
    first = rows[0]
    if isinstance(first, (str, os.PathLike)):
        is_path = isinstance(first, os.PathLike) or (os.sep in first and os.path.exists(first))
        return Form.PATH if is_path else Form.TEXT
    shape = shape_of(first)
    if shape is None or 0 in shape or numpy() is None:
        return Form.OTHER
    values = thinned(first, 4096)
    is_whole = values.dtype.kind in "biu"
    if shape in ((), (1,)):
        return Form.INTEGER if is_whole else Form.NUMBER
    if len(shape) == 1 or (len(shape) == 2 and shape[0] == 1):
        return _form_of_sequences(rows) if is_whole and shape[-1] <= MAX_TOKENS else Form.ARRAY
    is_plane = len(shape) == 2 and min(shape) >= _SMALLEST_SIDE
    if is_whole and (is_plane or has_image_shape(shape)):
        axis = channel_axis(shape)
        has_colours = axis is not None and shape[axis] == 3
        is_shaded = values.dtype.itemsize <= 2 and len(numpy().unique(values)) > _MOST_CLASSES
        return Form.IMAGE if has_colours or is_shaded else Form.MASK
    return Form.IMAGE if has_image_shape(shape) or is_image_object(first) else Form.ARRAY


def _form_of_sequences(rows: Sequence[Any]) -> Form:
    sequences = [as_numpy(row).reshape(-1) for row in rows[:_LOOKED_AT] if shape_of(row)]
    if any((each == IGNORED).any() for each in sequences):
        return Form.TARGETS
    if all(each.min() >= 0 and each.max() <= 1 for each in sequences):
        return Form.MASK
    is_sorted = all((each[1:] >= each[:-1]).all() for each in sequences)  # As the numbers of packed documents are.
    are_tokens = sequences[0].dtype.itemsize > 1 and any(map(is_text, sequences)) and not is_sorted
    return Form.TOKENS if are_tokens else Form.ARRAY
