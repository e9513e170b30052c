"""Put together what the plan's stage needs, in each process as it starts."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any, NoReturn

from . import board
from .drivers.command import Command
from .drivers.factory import Factory
from .drivers.hooks import install_hooks
from .isolation import hooks as isolation
from .origins import Frame
from .plan import RUN_VARIABLE
from .probes.suite import Suite
from .session import Session
from .timing.sampler import Sampler

_factories: list[Factory] = []


def start() -> None:
    session = Session(os.environ[RUN_VARIABLE])
    stage = session.plan.stage
    isolation.install(session.imports.when_imported, session.on_audit)
    sampler = Sampler(session) if stage != "checks" else None
    suite = Suite(session) if stage != "timing" else None
    if stage == "command":
        assert suite and sampler
        install_hooks(Command(session, suite, sampler))
    else:
        _factories.append(Factory(session, suite, sampler))
    if suite and session.board[board.PROBING]:
        suite.start()


def run_named_target() -> NoReturn:
    """The main program of a factory's child, in which sitecustomize has called `start`."""
    _factories[-1].run_named()


def run_objects(target: Any, step: Any, place: Frame) -> NoReturn:
    """The same in a fork of a test, whose loader need not be importable."""
    atexit._clear()
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    sys.settrace(None)
    start()
    _factories[-1].run(lambda: target, lambda: step, place)
