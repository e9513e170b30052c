"""What each way of isolating a run provides."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loadaudit.auditor.verify.isolation.scratch import Scratch


class Change(NamedTuple):
    path: str
    size: int | None
    """None for a removal."""


class Confinement:
    """As it stands it confines nothing, which is `--no-isolation`."""

    def __init__(self, scratch: Scratch, writable: Sequence[str]) -> None:
        self.scratch = scratch
        self.run_folder = scratch.folder("run")
        self.writable = (*writable, self.run_folder)
        self.project = self.cwd = os.getcwd()

    def prepare(self) -> None:
        """In the keeper, before the run starts."""

    def enter(self) -> None:
        """In the run's first process. There is no way back."""

    def changes(self) -> Iterator[Change]:
        """In the keeper, once the run has ended."""
        return iter(())

    def remove(self) -> None:
        self.scratch.remove()
