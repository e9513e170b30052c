"""Read a loader that is no DataLoader with a fixed seed, in forks that can be killed."""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..events.samples import Source
from ..origins import is_own_error
from ..plan import Task
from ..samples.recorder import Recorder
from ..samples.walk import rows_of_batch
from ..session import Session
from ..state.generators import seeding_at_each_call
from . import forks
from .orders import Orders

_SECONDS, _SLOWDOWN, _MOST_SECONDS, _GRACE = 1.0, 10, 10.0, 1.0


def read_iterable(session: Session, begin: Callable[[], Callable[[], Any]], orders: Orders) -> None:
    """`begin` starts an epoch, and returns the function that fetches its batches."""
    seconds = _SECONDS + min(_SLOWDOWN * orders.epoch_seconds, _MOST_SECONDS)
    reads = [functools.partial(_read, session, begin, number, seconds) for number in range(2)]
    forks.wait_for(session, [forks.fork(session, each) for each in reads], seconds + _GRACE)


def _read(session: Session, begin: Callable[[], Callable[[], Any]], number: int, seconds: float) -> None:
    seed_anew, is_fixed = seeding_at_each_call(), False

    def entered(frame: FrameType, event: str, argument: object) -> None:
        if is_fixed:
            seed_anew(frame, event, argument)

    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    recorder, deadline = Recorder(session, Source.FIXED_SEED, session.reader, number), time.monotonic() + seconds
    threading.setprofile(entered)
    try:
        fetch = begin()
        while time.monotonic() < deadline:
            sys.setprofile(entered)
            batch = fetch()
            sys.setprofile(None)
            is_fixed = True  # The first batch is drawn freely, since the data is shuffled then.
            session.record(lambda batch: recorder.add(rows_of_batch(batch)), batch)
        session.record(recorder.write)
    except StopIteration:
        session.record(recorder.write, True)
    except Exception as error:  # The loader may not bear a fork, which leaves its samples unknown.
        if error.__cause__ is None and is_own_error(error):
            session.fail(Task.FIXED_SEED.value, error)
