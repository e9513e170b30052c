"""Give each run a fresh view, and account for what the runs wrote."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import psutil

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.hosts import AllowedHost
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation import hung_mounts, launchers, namespaces, obstacles
from loadaudit.auditor.verify.isolation.blame import Blame
from loadaudit.auditor.verify.isolation.confinement import Confinement, Terms
from loadaudit.auditor.verify.isolation.fenced import Fenced, FencedByBroker, FencedByMounts
from loadaudit.auditor.verify.isolation.keeper import CannotConfine, Child, Ending
from loadaudit.auditor.verify.isolation.overlay import Overlay
from loadaudit.auditor.verify.isolation.scratch import Scratch, choose_parent
from loadaudit.auditor.verify.launch import Program, run_variables
from loadaudit.auditor.verify.turns import Turns
from loadaudit.runtime.isolation.paths import is_within
from loadaudit.runtime.isolation.state import Denied, shown_size

_LEAST_PATIENCE = 15.0
"""For a view to be made, whatever the timeout. A busy machine may take seconds."""
_NAMED = 3
_ONLY_PYTHON_IS_GUARDED = (
    "On this system only Python's own sockets were kept from servers outside the run. Native clients and other "
    "programs were not."
)


@dataclass(frozen=True)
class IsolationOptions:
    enabled: bool = True
    writable: tuple[str, ...] = ()
    """Where writes are real."""
    hosts: tuple[AllowedHost, ...] = ()
    """The servers at which the run may do anything."""
    timeout: float = 60
    """For a view to be made."""


class Isolation:
    """Serves one `verify` or `tune`. Refuses at once a command, or a machine, on which it could not hold."""

    def __init__(self, options: IsolationOptions, *commands: Sequence[str]) -> None:
        for command in filter(None, commands):
            try:
                launchers.require_local(command, os.getcwd(), stores=options.enabled and not options.hosts)
            except Denied as denied:
                raise Refusal(str(denied)) from None
        self._terms = _terms_for(options, [word for each in commands for word in each]) if options.enabled else Terms()
        self._patience = max(options.timeout, _LEAST_PATIENCE)
        self._discarded: dict[str, int | None] = {}
        self._obstacles: list[obstacles.Obstacle] = []
        self.blame = Blame()
        self._way = self._first_that_works() if options.enabled else Confinement

    def _ways(self) -> list[type[Confinement]]:
        """The best first."""
        if sys.platform != "linux":
            return [Fenced]
        if namespaces.would_limit_locked_memory():
            return [Fenced, FencedByBroker]  # These need no namespace.
        return [Overlay, Fenced, FencedByMounts, FencedByBroker]

    def _first_that_works(self) -> type[Confinement]:
        """Each is tried out, since neither a kernel's version nor its settings tell what a container allows."""
        causes = []
        for way in self._ways():
            try:
                with self._view(way, is_trial=True) as view, view.launch(lambda: None).stdout as output:
                    output.read()
                return way
            except CannotConfine as cause:
                causes.append(str(cause))
        raise Refusal(
            f"cannot keep the run from your files and servers here: {', and '.join(dict.fromkeys(causes))}. "
            "Nothing was run. `--no-isolation` runs on the real files, and undoes nothing"
        )

    def view(self) -> contextlib.AbstractContextManager[View]:
        """On leaving, the run is ended and its writes are gone.

        Leaving raises `Refusal` if isolation got in the run's way, since what was recorded must then not be judged.
        """
        return self._view(self._way, is_trial=False)

    @contextlib.contextmanager
    def _view(self, way: type[Confinement], is_trial: bool) -> Iterator[View]:
        scratch = Scratch(choose_parent())
        with contextlib.ExitStack() as until_confined:
            until_confined.callback(scratch.remove)
            scratch.require_space()
            confinement = way(scratch, self._terms)
            until_confined.pop_all()
        confinement.is_trial = is_trial
        view = View(confinement, self._patience)
        try:
            yield view
        except Exception:
            view.end()
            if not view.ending.refusal:
                raise
        finally:
            with processes.uninterrupted():
                view.end()
                confinement.remove()
        self._discarded.update(view.ending.changes)
        view.obstacles = list(view.ending.obstacles)
        self._obstacles += view.obstacles
        if view.ending.refusal:
            raise Refusal(view.real_paths(view.ending.refusal))

    def messages(self) -> list[str]:
        """For the report: what all the views so far have discarded and refused, and what they could not guard."""
        messages = [*self._discarded_changes(), *obstacles.listed(self._obstacles), *self.blame.messages()]
        if self._way is Fenced and not Fenced.watched:
            messages.append(_ONLY_PYTHON_IS_GUARDED)
        return messages

    def _discarded_changes(self) -> list[str]:
        changes = {path: size for path, size in self._discarded.items() if "/__pycache__/" not in path}
        sizes = [size for size in changes.values() if size is not None]
        parts = [f"{counted(len(sizes), 'file')} written ({shown_size(sum(sizes))})"] * bool(sizes)
        parts += [f"{counted(len(changes) - len(sizes), 'removal')}"] * (len(changes) > len(sizes))
        in_project = [path for path in changes if is_within(path, os.getcwd())]
        first = sorted(in_project or changes, key=lambda path: (-(changes[path] or 0), path))[:_NAMED]
        named = ", ".join(map(shown_data, first)) + (", ..." if len(changes) > len(first) else "")
        return [f"Discarded the run's changes, {' and '.join(parts)}: {named}"] * bool(changes)


class View:
    def __init__(self, confinement: Confinement, patience: float) -> None:
        self._confinement, self._patience = confinement, patience
        self._child: Child | None = None
        self.ending = Ending([], None)
        self.obstacles: list[obstacles.Obstacle] = []
        """Once the view has been left: what was kept from the run."""
        self.folder = confinement.run_folder
        """Really writable, under the same path inside and outside."""
        self.cwd = confinement.cwd
        """The working directory as the run knows it."""

    def launch_in_turns(self, programs: Sequence[Program]) -> tuple[Child, Turns]:
        """In place of `launch`. None of them starts before its turn is begun."""
        turns = Turns(self.folder)
        return self.launch(lambda: turns.serve([self._inside(each) for each in programs])), turns

    def end_turn(self) -> None:
        """Kills every process but the one that starts the turns."""
        assert self._child
        processes.end_all(self.folder, self._child.descendants, sparing=self._child.pid)

    def _inside(self, program: Program) -> Program:
        return program if callable(program) else self._confinement.command(program)

    def launch(self, program: Program, variables: Mapping[str, str] | None = None) -> Child:
        """Once for each view. `variables` are added to the environment."""
        confinement = self._confinement
        added = {**confinement.variables(), **run_variables(self.folder), **(variables or {})}
        self._child = Child(confinement, self._inside(program), added)
        self._child.wait_for_start(self._patience)
        return self._child

    def processes(self) -> list[psutil.Process]:
        """All that live, orphans too."""
        return processes.members(self.folder, self._child.descendants() if self._child else ())

    def real_paths(self, text: str) -> str:
        """What the run printed or recorded, with the real path in place of each private one."""
        prefix = self._confinement.private_prefix
        return text.replace(prefix + "/", "/") if prefix else text

    def end(self) -> None:
        """Ends every process of the run. `folder` can still be read."""
        with processes.uninterrupted():
            if child := self._child:
                self._child, self.ending = None, child.end()
                if self.ending.is_cut_short:
                    processes.end_all(self.folder)


def _terms_for(options: IsolationOptions, command: Sequence[str]) -> Terms:
    hung = hung_mounts.find()
    for path in (word.rpartition("=")[2] for word in command):
        if not is_within(os.path.abspath(path), *hung):
            os.path.exists(f"{path}/.")  # An automounted folder must be there before the view is made.
    for path in options.writable:
        if is_within(os.path.abspath(path), *hung):
            raise Refusal(f"the writable folder {path} lies on a mount that does not answer")
    return Terms([_made(each) for each in options.writable], options.hosts, hung)


def _made(writable: str) -> str:
    try:
        if not os.path.exists(writable):
            os.makedirs(writable, exist_ok=True)
    except OSError as error:
        raise Refusal(f"cannot make the writable folder {writable}: {error.strerror}") from error
    return os.path.realpath(writable)
