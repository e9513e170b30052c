"""What the user has asked `verify` to do."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loadaudit.auditor.errors import Refusal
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
    is_for_tuning: bool = False
    """Only the loader that trains matters, and a later run compares what it delivers."""
    restart: tuple[str, ...] = ()
    """The command that resumes, where a restart is rehearsed."""
    forked_restart: Callable[[], object] | None = None
    evaluation: tuple[str, ...] = ()
    """More factories, whose loaders evaluate what the target trains."""

    @property
    def replays(self) -> bool:
        return bool(self.step or self.replay)

    @property
    def label(self) -> str:
        return " ".join([self.target, *self.evaluation]) if self.target else shlex.join(self.command)


def restart_command(command: Sequence[str], resume: bool, resume_with: str | Sequence[str] | None) -> tuple[str, ...]:
    """The second command of a rehearsal, or nothing where none is asked for."""
    if resume_with is None:
        return tuple(command) if resume else ()
    if not (words := words_of(resume_with)):
        raise Refusal("the command to resume with is empty")
    return words


def words_of(command: str | Sequence[str]) -> tuple[str, ...]:
    """A string is split as a shell would split it, and nothing in it is expanded."""
    try:
        return tuple(shlex.split(command) if isinstance(command, str) else map(str, command))
    except ValueError as error:
        raise Refusal(f"cannot split the command into words: {error}") from None
