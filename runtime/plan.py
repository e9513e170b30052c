"""What the supervisor asks of a run: its passes, its probes and its dry run's tasks."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

RUN_VARIABLE = "LOADAUDIT_RUN"
"""Names the run's folder. It also marks every process of the run."""


class Pass(str, enum.Enum):
    """A way of going through a loader."""

    CHECKS = "checks"
    """Epochs under the probes."""
    BREAKS = "breaks"
    """Early breaks, errors in the consumer, and dropping the loader."""
    TIMING = "timing"
    REPLAY = "replay"
    PROFILE = "profile"
    DRAW_ON = "draw-on"
    """The rest of the epoch, with the model idle."""
    ONWARD = "onward"
    """A command's evaluation and the start of its next epoch, however long the first is."""
    RESUME = "resume"
    CHECKPOINT = "checkpoint"
    """A command's steps up to its first checkpoint."""
    RESTARTED = "restarted"
    """The steps of the command that resumes from it."""
    SCAN = "scan"


class Task(str, enum.Enum):
    """A question for the dry run."""

    PICKLING = "pickling"
    MUTATION = "mutation"
    SAMPLER = "sampler"
    ONE_READER = "one-reader"
    FIXED_SEED = "fixed-seed"
    TWO_WORKERS = "two-workers"
    SURVEY = "survey"
    TRIAL = "trial"


LEDGER, STEPS, CHECKPOINTS = "Ledger", "Steps", "Checkpoints"
"""Among the probes, these stand for recording the samples, a command's steps, and its checkpoints."""


class Plan(NamedTuple):
    batches: int
    root: str
    passes: tuple[Pass, ...] = ()
    probes: tuple[str, ...] = ()
    """By the names of their classes."""
    tasks: tuple[Task, ...] = ()
    target: str = ""
    """Empty for a command."""
    evaluation: tuple[str, ...] = ()
    """More factories, whose loaders evaluate. Each one's name is the key of its loader."""
    step: str = ""
    sources: tuple[str, ...] = ()
    guarded: tuple[str, ...] = ("torch",)
    timeout: float = 60
    loader: tuple[str, int] | None = None
    """The file and line at which the loader to audit is made."""
    world: int = 0
    """For a factory: the size of the process group to make, or 0 for none."""
    epochs: int | None = 3
    """How many of a factory's epochs are enough for a pass. With None, only `batches` bounds the timing."""
    tuned: tuple[tuple[str, int], ...] = ()
    """The user's lines that make the loader to tune, innermost first."""
    settings: dict[str, Any] | None = None
    drafts: dict[str, str] | None = None
    """Edited files to run in place of those on disk, as `serve_drafts` takes them."""
    trains: bool = True
    """False if an earlier run has shown that no training is to be waited for."""
    shows_samples: bool = False
    leaves_rest_to_sampler: bool = False
    """Where a sampler can show the rest of an epoch, that is not drawn, however quickly it could be."""
    scan_from: dict[str, int | None] | None = None
    """For each loader, the position at which to go on with a scan that a sample has ended. None if it is done."""

    notebooks: Sequence[Any] = ()
    """The fields of each `Notebook` that the command or the target names."""
    recorded_epochs: int = 4
    """Three are compared, and one more may be only a look at the first batch."""
    trained_since: float = 0
    """After a restart: when the first run began to train, by the clock of the files."""
    most_batches: int = 0
    """After a restart: how many are worth real steps, or 0 where the end of the epoch is."""

    @property
    def is_command(self) -> bool:
        return not self.target

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, "plan.json"), "w", encoding="ascii") as file:
            json.dump(self._asdict(), file)

    @classmethod
    def load(cls, folder: str) -> Plan:
        with open(os.path.join(folder, "plan.json"), "rb") as file:
            return cls(**json.load(file))
