"""When to give up on going through a sampler."""

from __future__ import annotations

import time

TRIAL_SECONDS = 1.0
_HOPELESS = 3


def is_too_slow(began: float, drawn: int, length: int | None, seconds: float) -> bool:
    """Its `seconds` are over, or its pace shows that it would need several times as long."""
    spent = time.monotonic() - began
    is_hopeless = spent > TRIAL_SECONDS and spent * (length or 0) / drawn > _HOPELESS * seconds
    return spent > seconds or is_hopeless
