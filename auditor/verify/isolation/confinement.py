"""What each way of isolating a run provides."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loadaudit.auditor.system.hosts import AllowedHost
from loadaudit.auditor.verify.isolation.gate import Gate
from loadaudit.auditor.verify.isolation.scratch import Scratch
from loadaudit.auditor.verify.isolation.seccomp import Watched
from loadaudit.runtime.isolation.paths import is_within, resolve
from loadaudit.runtime.isolation.state import VIEW_VARIABLE, WORKING_COPY_VARIABLE, ViewState
from loadaudit.runtime.isolation.writes import PROCEED, Answer, Write


class Change(NamedTuple):
    path: str
    size: int | None
    """None for a removal."""


class Terms(NamedTuple):
    """What holds for every view of one `verify` or `tune`."""

    writable: Sequence[str] = ()
    hosts: Sequence[AllowedHost] = ()
    hung_mounts: Sequence[str] = ()
    """Whatever touches one of these may wait for ever."""


class Confinement:
    """As it stands it confines nothing, which is `--no-isolation`."""

    isolates = False
    is_trial = False
    """Nothing will run in it, so what only speeds a run up or helps it along is left out."""
    answer_if_unknown: Answer = PROCEED
    """For a stopped system call that cannot be read."""
    private_prefix = ""
    """What the run's paths have in front of the real ones."""
    watched: Watched | None = None
    """Once prepared: the calls on files that the broker is to see. None if it is to see no system call at all."""

    def __init__(self, scratch: Scratch, terms: Terms) -> None:
        self.scratch, self.hosts, self.hung_mounts = scratch, terms.hosts, terms.hung_mounts
        self.run_folder = scratch.folder("run")
        self.writable = (*terms.writable, self.run_folder)
        self.gate = Gate(self.run_folder)
        self.project = self.cwd = os.getcwd()

    def is_writable(self, place: str) -> bool:
        return is_within(place, *self.writable)

    def variables(self) -> dict[str, str]:
        return {VIEW_VARIABLE: self.run_folder if self.isolates else "", WORKING_COPY_VARIABLE: self.private_prefix}

    def command(self, words: Sequence[str]) -> Sequence[str]:
        return words

    def prepare(self) -> None:
        """In the keeper, before the run starts."""

    def enter(self) -> None:
        """In the run's first process; there is no way back."""

    def decide(self, write: Write) -> Answer:
        """In the broker. Raises `Denied`, or the `OSError` that the process is to get."""
        return PROCEED

    def before_execution(self, words: Sequence[str], cwd: str) -> None:
        """In the broker."""

    def stand_in_for(self, write: Write) -> str | None:
        """In the broker: a private path to open in place of the one that was asked for."""
        return None

    def resolve(self, path: str, process: int) -> str:
        """In the keeper: where an absolute path leads for a process of the run."""
        return resolve(path, True, process)

    def outside(self, path: str) -> str:
        """How the keeper reaches a path of the run's."""
        return path

    def held_up(self) -> str | None:
        """A file that the kernel has not finished copying for the run."""
        return None

    def changes(self) -> Iterator[Change]:
        """In the keeper, once the run has ended."""
        return iter(())

    def release(self) -> None:
        """In the keeper, last of all."""

    def remove(self) -> None:
        self.scratch.remove()

    def _save_state(self) -> None:
        has_broker, room = self.watched is not None, self.scratch.room()
        ViewState(
            self.run_folder, self.project, self.writable, room, has_broker, self.gate.address, self.gate.key
        ).save()
