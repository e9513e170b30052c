"""How the figures of a field differ between two reports."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from loadaudit.auditor.report.contents import Field, FieldDigest
from loadaudit.auditor.report.data_phrases import shape_of

# Where no digest shows a difference, the figures must differ by far more than two draws of so many rows do.
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 64, 20
_MEAN_SHIFT, _SHARE_SHIFT = 0.75, 0.15
_MORE_SPREAD = {"image": 0.6, "array": 2.4}
"""A table's column may have a long tail, which a few hundred rows do not pin down."""
_IF_CERTAIN = 0.1
"""The part of those margins that is left where the field is known to differ, and a figure only has to say how."""

Named = TypeVar("Named", Field, FieldDigest)


def paired(old: Sequence[Named], new: Sequence[Named]) -> list[tuple[Named, Named]]:
    """By name. Where a tuple has become a dictionary, or a field has a new name, the rest go by their places."""
    before, after = {each.name: each for each in old}, {each.name: each for each in new}
    pairs = [(before[name], after[name]) for name in after if name in before]
    gone = [each for each in old if each.name not in after]
    added = [each for each in new if each.name not in before]
    return pairs + (list(zip(gone, added, strict=True)) if len(gone) == len(added) else [])


def changes_of_structure(old: Sequence[Field], new: Sequence[Field]) -> dict[str, str]:
    """By the name of the field."""
    pairs, found = paired(old, new), {}
    for before, after in pairs:
        # Rows of tokens are as wide as chance makes them.
        sizes = [pair for pair in zip(before.shape, after.shape, strict=False) if None not in pair]
        if before.dtype != after.dtype:
            found[after.name] = f"the type went from {before.dtype} to {after.dtype}"
        elif len(before.shape) != len(after.shape) or any(first != second for first, second in sizes):
            found[after.name] = f"the shape went from {shape_of(before)} to {shape_of(after)}"
    if old and new:
        found |= {each.name: "it is gone" for each in old if all(each is not own for own, _ in pairs)}
        found |= {each.name: "it is new" for each in new if all(each is not own for _, own in pairs)}
    return found


def shift_of(old: Field, new: Field, is_certain: bool) -> str | None:
    rows = min(old.rows, new.rows)
    if not is_certain and rows < _FEWEST_ROWS:
        return None
    part = _IF_CERTAIN if is_certain else 1
    old_padding, new_padding = (each.lengths.padding if each.lengths else None for each in (old, new))
    for text, before, after in (
        ("targets {} from {:.0%} of tokens to {:.0%}", old.targets, new.targets),
        ("rows with no target {} from {:.0%} to {:.0%}", old.empty_rows, new.empty_rows),
        ("padding {} from {:.0%} of positions to {:.0%}", old_padding, new_padding),
    ):
        margin = part * max(_SHARE_SHIFT, 0 if is_certain else 2 / math.sqrt(rows))
        if before is not None and after is not None and abs(after - before) > margin:
            return text.format("rose" if after > before else "fell", before, after)
    are_listed = new.form == "integer" and all(len(each.classes) == each.class_count for each in (old, new))
    for gone, (own, other) in ((True, (old, new)), (False, (new, old))) if are_listed else ():
        for name, share in own.classes.items():
            if name not in other.classes and share * rows >= _FEWEST_OF_A_CLASS:
                return f"class {name} is {'gone' if gone else 'new'}"
    if new.form not in _MORE_SPREAD or len(old.std) != len(new.std):
        return None
    for old_mean, new_mean, old_std, new_std in zip(old.mean, new.mean, old.std, new.std, strict=False):
        smaller, larger = sorted((old_std, new_std))
        is_rescaled = larger > (1 + part * _MORE_SPREAD[new.form]) * smaller > 0
        if is_rescaled or abs(new_mean - old_mean) > part * _MEAN_SHIFT * larger > 0:
            return f"mean and deviation went from {old_mean:.3g} and {old_std:.3g} to {new_mean:.3g} and {new_std:.3g}"
    return None
