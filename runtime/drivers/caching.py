"""Filling the replay cache during a run."""

from __future__ import annotations

from typing import Any

from ..origins import message_of
from ..session import Session
from ..timing.replay import ReplayCache


def offer(cache: ReplayCache | None, batch: Any, session: Session) -> ReplayCache | None:
    """Returns the cache, or None once a batch has shown that there can be no replay."""
    try:
        if cache and not cache.is_full:
            cache.add(batch)
    except Exception as error:
        session.log.write("skipped", check="data-bound", reason=f"a batch cannot be copied: {message_of(error)}")
        return None
    return cache
