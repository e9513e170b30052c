"""What the supervisor asks of a run."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

RUN_VARIABLE = "LOADAUDIT_RUN"
"""Names the run's folder. It also marks every process of the run."""


class Plan(NamedTuple):
    stage: str
    """A factory goes through `timing`, `checks` and `ranks`, each in processes of its own; a `command` is one stage."""
    batches: int
    root: str
    target: str = ""
    step: str = ""
    sources: tuple[str, ...] = ()
    replay: bool = False
    guarded: tuple[str, ...] = ("torch",)
    timeout: float = 60
    loader: tuple[str, int] | None = None
    """The file and line at which the loader to audit is made."""
    world: int = 0
    """For a factory: the size of the process group to make, or 0 for none."""
    scans: bool = False
    trial: str = ""
    """For `tune`: `speed` only times the loader, and `data` only checks it."""
    tuned: tuple[tuple[str, int], ...] = ()
    """The user's lines that make the loader to tune, innermost first."""
    settings: dict[str, Any] | None = None
    trains: bool = True
    """False if an earlier run has shown that no training is to be waited for."""

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, "plan.json"), "w", encoding="ascii") as file:
            json.dump(self._asdict(), file)

    @classmethod
    def load(cls, folder: str) -> Plan:
        with open(os.path.join(folder, "plan.json"), "rb") as file:
            return cls(**json.load(file))
