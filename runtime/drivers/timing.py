"""A factory's timing run. No probe is on."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..events.timing import ReplayImpossible
from ..origins import describe_error
from ..passes.timed import TimedPass
from ..plan import Pass
from ..session import Session
from .factory_loader import FactoryLoader

_EPOCHS, _TINY_EPOCHS = 6, 30
_ENOUGH_BATCHES = 20
_WORTH_PROFILING, _PROFILING_SECONDS, _EPOCH_START = 0.3, 1.5, 0.2

Step = Callable[[Any], None]


class StepFailed(Exception):
    """The user's step raised; its error is the cause."""


def time_loader(session: Session, loader: FactoryLoader, step: Step | None) -> None:
    plan, length = session.plan, loader.facts.length
    batches = plan.batches
    if length and plan.epochs:
        batches = min(batches, max(plan.epochs * length, _ENOUGH_BATCHES))
    timed = TimedPass(session, loader.facts, batches, replays=Pass.REPLAY in plan.passes)
    try:
        for number in range(_TINY_EPOCHS if loader.can_repeat else 1):
            loader.set_epoch(number)
            drawn = _time_epoch(session, loader, timed, step)
            session.leave_loader()
            loader.end_pass()
            has_enough = timed.logged >= _ENOUGH_BATCHES and timed.cycle and number + 1 >= _EPOCHS
            if timed.is_done or not drawn or has_enough:
                break
    except StepFailed as failure:
        if not timed.is_replaying:
            raise
        cause = describe_error(failure.__cause__ or failure).last_line
        session.log.write(ReplayImpossible(f"the step failed on a replayed batch: {cause}"))
    finally:
        timed.close()
        session.mode = shared_flags.RESTING
    if loader.can_repeat and Pass.PROFILE in plan.passes and timed.waited > _WORTH_PROFILING:
        _profile(session, loader, min(timed.waited, _PROFILING_SECONDS))


def _profile(session: Session, loader: FactoryLoader, seconds: float) -> None:
    """With no clock running, the stacks can be sampled closely."""
    while seconds > 0:
        fetch = loader.iterate()
        try:
            session.pull(fetch)
            session.mode, deadline = shared_flags.PROFILING, time.monotonic() + seconds
            while (seconds := deadline - time.monotonic()) > 0:
                session.pull(fetch)
        except StopIteration:
            seconds -= _EPOCH_START
        session.mode = shared_flags.RESTING
        session.enter_loader()
        del fetch
        session.leave_loader()
        loader.end_pass()


def _time_epoch(session: Session, loader: FactoryLoader, timed: TimedPass, step: Step | None) -> int:
    session.mode = shared_flags.RESTING
    epoch, fetch = loader.begin()
    while True:
        timed.advance(epoch, fetch, starts_step=True)
        if timed.is_done:
            break
        try:
            batch = timed.next(epoch, fetch)
        except StopIteration:
            break
        session.flags[shared_flags.BATCHES] += 1
        if step:
            step(batch)
        del batch
    session.mode = shared_flags.RESTING
    session.enter_loader()  # The iterator is freed on the way out, and its clean-up may hang.
    return epoch.drawn
