"""What the supervisor asks of a run."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

RUN_VARIABLE = "LOADAUDIT_RUN"
"""Names the run's folder. It also marks every process of the run."""


class Plan(NamedTuple):
    stage: str
    """`timing` or `checks` for a factory, each in a process of its own; `command` does both in one."""
    batches: int
    root: str
    target: str = ""
    step: str = ""
    sources: tuple[str, ...] = ()
    replay: bool = False
    guarded: tuple[str, ...] = ("torch",)

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, "plan.json"), "w", encoding="ascii") as file:
            json.dump(self._asdict(), file)

    @classmethod
    def load(cls, folder: str) -> Plan:
        with open(os.path.join(folder, "plan.json"), "rb") as file:
            return cls(**json.load(file))
