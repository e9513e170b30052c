"""Count a batch's targets: per row, in padding, and against the tokens that the model was given."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from ..events.contents import TargetCounts
from .arrays import numpy
from .padding import pad_token_in, real_positions, trailing

SHIFTS = (0, 1, 2)
AGREEING = 0.9
"""The share of the targets that must equal the inputs at one shift for them to be those inputs."""
_COMMONEST = 4


class Targets(NamedTuple):
    """Both have a row for each row of the batch."""

    values: Any
    is_kept: Any


def aligned(targets: Targets, shape: tuple[int, ...]) -> Targets | None:
    """With one target for each input token. A loss that drops the last position has none for that."""
    rows, width = shape
    values, is_kept = targets
    if values.size == rows * width:
        return Targets(values.reshape(shape), is_kept.reshape(shape))
    if values.size != rows * (width - 1):
        return None
    return Targets(*(numpy().pad(each.reshape(rows, -1), ((0, 0), (0, 1))) for each in targets))


def count_plain(targets: Targets) -> TargetCounts:
    """For classes and pixels."""
    is_kept = targets.is_kept.reshape(len(targets.is_kept), -1)
    return TargetCounts(len(is_kept), int((~is_kept.any(axis=1)).sum()), is_kept.size, int(is_kept.sum()))


def count_sequences(targets: Targets) -> TargetCounts:
    """For rows of tokens that are not aligned with the input, as a translation is."""
    values, is_kept = targets
    padding = _inside(~real_positions(values)) & is_kept
    counts = count_plain(targets)
    return counts._replace(runs=int(_last_of_runs(is_kept).sum()), padding=int(padding.sum()))


def count_aligned(targets: Targets, tokens: Any, mask: Any) -> TargetCounts:
    """`mask` marks the real tokens, or is None."""
    values, is_kept = targets
    is_real, width = real_positions(tokens, mask), tokens.shape[1]
    compared = [is_kept[:, : width - shift] & is_real[:, shift:] for shift in SHIFTS]
    matches = [int(((values[:, : width - shift] == tokens[:, shift:]) & compared[shift]).sum()) for shift in SHIFTS]
    # An encoder's padding may stand beside a real target of another text, which is no run of one token.
    is_repeat = numpy().zeros_like(is_kept)
    is_repeat[:, 1:] = values[:, 1:] == values[:, :-1]
    is_in_run = trailing(is_repeat | ~is_kept) | numpy().logical_and.accumulate(values == values[:, :1], axis=1)
    counts = count_plain(targets)._replace(
        positions=int(is_real.sum()),
        runs=int(_last_of_runs(is_kept).sum()),
        padding=int((_inside(~is_real) & is_kept & is_in_run).sum()),
        matches=(matches[0], matches[1], matches[2]),
        compared=(int(compared[0].sum()), int(compared[1].sum()), int(compared[2].sum())),
        pad_token=pad_token_in(tokens, mask),
    )
    shift = next((each for each in (1, 0) if matches[each] >= AGREEING * counts.compared[each] > 0), None)
    return counts if shift is None else _with_followers(counts, targets, tokens, is_real, shift)


def _with_followers(counts: TargetCounts, targets: Targets, tokens: Any, is_real: Any, shift: int) -> TargetCounts:
    rows, ends = _last_of_runs(targets.is_kept).nonzero()
    has_follower = ends + shift + 1 < tokens.shape[1]
    rows, ends = rows[has_follower], ends[has_follower]
    is_token = is_real[rows, ends + shift + 1]
    rows, ends = rows[is_token], ends[is_token]
    followers = Counter(tokens[rows, ends + shift + 1].tolist()).most_common(_COMMONEST)
    kept = targets.values[targets.is_kept]
    return counts._replace(
        followers=followers,
        ends=len(rows),
        last_targets=Counter(targets.values[rows, ends].tolist()).most_common(_COMMONEST),
        targeted=[token for token, _ in followers if (kept == token).any()],
    )


def _last_of_runs(flags: Any) -> Any:
    is_last = flags.copy()
    is_last[:, :-1] &= ~flags[:, 1:]
    return is_last


def _inside(flags: Any) -> Any:
    """Without the ends that touch real tokens. There a shift, or an end token that also pads, puts a true target."""
    is_inside = flags.copy()
    is_inside[:, 1:] &= flags[:, :-1]
    is_inside[:, :-1] &= flags[:, 1:]
    return is_inside
