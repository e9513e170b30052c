"""For `tune`: give one loader of an unmodified program other settings."""

from __future__ import annotations

from typing import Any

from .origins import Stack, owners_of
from .plan import Plan


def is_tuned(plan: Plan, made: Stack) -> bool:
    return [[frame.path, frame.line] for frame in owners_of(made)] == [list(each) for each in plan.tuned]


def override(loader: Any, settings: dict[str, Any]) -> None:
    """As its constructor ends, after which torch refuses some of them."""
    own = vars(loader)
    own.update(settings)
    if not own["num_workers"]:
        own.update(prefetch_factor=None, persistent_workers=False)
    elif own["prefetch_factor"] is None:
        own["prefetch_factor"] = 2


def settings_of(loader: Any) -> dict[str, int | bool]:
    return {
        "num_workers": int(loader.num_workers),
        "prefetch_factor": int(loader.prefetch_factor or 2),
        "persistent_workers": bool(loader.persistent_workers),
        "pin_memory": bool(loader.pin_memory),
    }
