"""Install the hooks, in each process as it starts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

WhenImported = Callable[[str, Callable[[Any], None]], None]
OnAudit = Callable[[str, Callable[..., None]], None]


def install(when_imported: WhenImported, on_audit: OnAudit) -> None:
    """Call it before any probe starts, so that none takes these hooks for the user's patches."""
