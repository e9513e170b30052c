"""Leaving a run without setting off the user's code."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import NoReturn

from ..session import Session


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()


def wait_to_be_ended(session: Session) -> NoReturn:
    """Any way of raising would run the script's `finally` blocks, which save checkpoints."""
    try:
        while os.path.isdir(session.folder):
            time.sleep(0.2)
    finally:
        os._exit(0)
