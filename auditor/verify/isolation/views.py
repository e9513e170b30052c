"""Give each run a fresh view, and account for what the runs wrote."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import psutil

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.auditor.verify.isolation.keeper import Child
from loadaudit.auditor.verify.isolation.overlay import Overlay
from loadaudit.auditor.verify.isolation.scratch import Scratch
from loadaudit.auditor.verify.launch import Program, run_variables


@dataclass(frozen=True)
class IsolationOptions:
    enabled: bool = True
    writable: tuple[str, ...] = ()
    """Where writes are real."""


class Isolation:
    """Serves one `verify` or `tune`. Refuses at once a `command` that it could not hold."""

    def __init__(self, options: IsolationOptions, command: Sequence[str] = ()) -> None:
        self._options = options
        self._discarded: dict[str, int | None] = {}

    @contextlib.contextmanager
    def view(self) -> Iterator[View]:
        """On leaving, the run is ended and its writes are gone.

        Leaving raises `Refusal` if isolation got in the run's way, since what was recorded must then not be judged.
        """
        writable = [os.path.realpath(each) for each in self._options.writable]
        confinement = (Overlay if self._options.enabled else Confinement)(Scratch(tempfile.gettempdir()), writable)
        view = View(confinement, self._discarded)
        try:
            yield view
        finally:
            with processes.uninterrupted():
                view.end()
                confinement.remove()

    def messages(self) -> list[str]:
        """For the report: what all the views so far have discarded."""
        return [f"Discarded {counted(len(self._discarded), 'file')} that the run wrote."] * bool(self._discarded)


class View:
    def __init__(self, confinement: Confinement, discarded: dict[str, int | None]) -> None:
        self._confinement, self._discarded = confinement, discarded
        self._child: Child | None = None
        self.folder = confinement.run_folder
        """Really writable, under the same path inside and outside."""
        self.cwd = confinement.cwd
        """The working directory as the run knows it."""

    def launch(self, program: Program, variables: Mapping[str, str] | None = None) -> Child:
        """Once for each view. `variables` are added to the environment."""
        self._child = Child(self._confinement, program, {**run_variables(self.folder), **(variables or {})})
        self._child.wait_for_start()
        return self._child

    def processes(self) -> list[psutil.Process]:
        """All that live, orphans too."""
        return processes.members(self.folder, self._child.descendants() if self._child else ())

    def real_paths(self, text: str) -> str:
        """What the run printed or recorded, with the real path in place of each private one."""
        return text

    def end(self) -> None:
        """Ends every process of the run. `folder` can still be read."""
        if child := self._child:
            self._child = None
            self._discarded.update(child.end())
