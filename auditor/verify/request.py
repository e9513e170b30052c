"""What the user has asked `verify` to do."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from loadaudit.auditor.verify.isolation.views import IsolationOptions


@dataclass(frozen=True)
class Request:
    """Either a `target`, with an optional `step`, or a `command`."""

    batches: int
    target: str = ""
    step: str = ""
    command: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    replay: bool = False
    python: str = sys.executable
    forked: Callable[[], object] | None = None
    """Runs in a fork of this process, in place of importing `target` and `step`, which are then only labels."""
    isolation: IsolationOptions = field(default_factory=IsolationOptions)
    loader: str = ""
    ranks: int = 0
    scans: bool = False
    shows_samples: bool = False
    advises_tune: bool = True

    @property
    def replays(self) -> bool:
        return bool(self.step or self.replay)

    @property
    def label(self) -> str:
        return self.target or shlex.join(self.command)
