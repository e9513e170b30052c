"""Put together what the plan's stage needs, in each process as it starts."""

from __future__ import annotations

import os
import sys

from . import board, factory
from .command import Command
from .guard import Guard
from .hooks import install_hooks
from .plan import RUN_VARIABLE
from .probes.suite import Suite
from .sampler import Sampler
from .session import Session

_factory: factory.Factory | None = None


def start() -> None:
    global _factory  # noqa: PLW0603 - handed from sitecustomize to the factory's `python -c`
    session = Session(os.environ[RUN_VARIABLE])
    stage = session.plan.stage
    for event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
        session.on_audit(event, lambda path: session.log.write("temporary", path=os.path.abspath(os.fsdecode(path))))
    guard = Guard(session, active=stage == "command") if session.plan.vault else None
    sampler = Sampler(session) if stage != "checks" else None
    suite = Suite(session) if stage != "timing" else None
    if stage == "command":
        assert suite and sampler
        install_hooks(Command(session, suite, sampler))
    else:
        _factory = factory.Factory(session, suite, sampler, guard)
    if suite and session.board[board.PROBING]:
        suite.start()


def run_factory() -> None:
    assert _factory
    sys.argv[:] = [_factory.session.plan.target.rpartition(":")[0]]
    _factory.run()
