"""Put together what the plan lists, in each process as it starts."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import notebooks
from .drafts import serve_drafts
from .drivers.command import Command
from .drivers.command_scan import CommandScan
from .drivers.factory import Factory
from .families.creations import Creations
from .families.fetching import Fetching
from .families.iterations import Iterations
from .isolation import hooks as isolation
from .origins import Frame
from .plan import RUN_VARIABLE, Pass
from .probes.probe_set import ProbeSet
from .session import Session
from .timing.profiler import StackProfiler

_factories: list[Factory] = []


def start() -> None:
    session = Session(os.environ[RUN_VARIABLE])
    isolation.install(session.imports.when_imported, session.on_audit)
    creations = Creations(session)
    plan = session.plan
    if plan.drafts:
        serve_drafts(plan.drafts)
    if plan.notebooks:
        notebooks.register(plan.notebooks)
        session.imports.hook("IPython.core.compilerop", notebooks.hook_kernel)
    is_command_scan = plan.is_command and Pass.SCAN in plan.passes
    has_probes = Pass.CHECKS in plan.passes or (plan.is_command and not is_command_scan)
    probes = ProbeSet(session, creations) if has_probes else None
    iterations = Iterations(session, creations, probes)
    Fetching(session, probes)
    if is_command_scan:
        CommandScan(session, creations)
    elif probes and plan.is_command:
        Command(session, creations, iterations, probes, StackProfiler(session))
    else:
        _factories.append(Factory(session, creations, probes or StackProfiler(session)))
    if probes and (Pass.CHECKS in plan.passes or plan.sources):
        probes.start()


def run_named_target() -> NoReturn:
    """The main program of a factory's child, in which sitecustomize has called `start`."""
    _factories[-1].run_named()


def start_in_fork() -> None:
    """For a fork of a test, which sitecustomize has not reached."""
    atexit._clear()
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    sys.settrace(None)
    start()


def run_in_fork(find: Callable[[str], Any], place: Frame | None) -> NoReturn:
    """The loader need not be importable."""
    start_in_fork()
    _factories[-1].run_in_fork(find, place)
