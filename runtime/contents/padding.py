"""Which positions of a batch of token rows are padding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .arrays import as_numpy, numpy, shape_of

_SHORTEST_RUN = 3
"""Real text seldom ends in so many equal tokens."""


def attention_mask_among(fields: Iterable[tuple[str, Any]], shape: tuple[int, ...]) -> Any:
    """It marks the real tokens. A mask of prompts or of token types has the same form, so here the name counts."""
    for name, value in fields:
        if "attention_mask" in name and shape_of(value) == shape:
            return as_numpy(value) != 0
    return None


def trailing(flags: Any) -> Any:
    """Those that are set, and have only set ones after them in their row."""
    return numpy().logical_and.accumulate(flags[:, ::-1], axis=1)[:, ::-1]


def pad_token_in(tokens: Any, mask: Any = None) -> int | None:
    """With no mask, it is the token that rows end in several times running."""
    if mask is not None:
        candidates = tokens[~mask][:4096]
    else:
        ends = tokens[:, -_SHORTEST_RUN:]
        candidates = (
            tokens[(ends == ends[:, -1:]).all(axis=1), -1] if tokens.shape[1] > _SHORTEST_RUN else tokens[:0, 0]
        )
    return next((token for token, _ in Counter(candidates.tolist()).most_common(1)), None)


def real_positions(tokens: Any, mask: Any = None) -> Any:
    if mask is not None:
        return mask
    pad_token = pad_token_in(tokens)
    return numpy().ones(tokens.shape, bool) if pad_token is None else ~trailing(tokens == pad_token)
