"""Keep pulling from the real iterator with the model idle, to the end of the epoch or of a bound."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..events.run import Activity, DrawnOn, LoaderFacts
from ..plan import Plan
from ..session import Session
from .epoch import Epoch
from .rounds import Rounds

BATCHES_FACTOR = 25
"""It draws up to this many times `--batches`."""
_TIMEOUT_SHARE, _FEWEST_SECONDS = 1 / 6, 2.0
_TRIAL_SECONDS = 0.5


def seconds_to_draw(plan: Plan) -> float:
    return max(_TIMEOUT_SHARE * plan.timeout, _FEWEST_SECONDS)


def draw_on(session: Session, epoch: Epoch, fetch: Callable[[], Any], facts: LoaderFacts, at_least: int = 0) -> None:
    """`at_least` batches are drawn also where the sampler can show the rest."""
    if not epoch.can_draw_ahead:
        session.log.write(DrawnOn("loop"))
        return
    session.log.write(Activity("draw-on"))
    session.mode = shared_flags.RESTING
    plan, began, first = session.plan, time.monotonic(), epoch.drawn
    seconds, rounds = seconds_to_draw(plan), Rounds(facts.batch_size)
    # Ranks that draw together must stop at one batch, which no clock can promise.
    most = plan.batches * (1 if facts.dispatches else BATCHES_FACTOR)
    while epoch.drawn - first < most:
        try:
            batch = epoch.draw(fetch)
        except StopIteration:
            return
        session.flags[shared_flags.BATCHES] += 1
        if facts.dispatches:
            continue
        if session.flags[shared_flags.ENDLESS] and not epoch.length:
            session.record(rounds.see, batch)
            if rounds.has_gone_round:
                session.log.write(DrawnOn("rounds"))
                return
        spent = time.monotonic() - began
        if spent > seconds:
            session.log.write(DrawnOn("seconds"))
            return
        if not facts.is_stream and epoch.length and epoch.drawn - first >= at_least:
            too_many = epoch.length - first > most
            too_slow = spent > _TRIAL_SECONDS and spent * (epoch.length - first) / (epoch.drawn - first) > seconds
            if too_many or too_slow or plan.leaves_rest_to_sampler:
                session.log.write(DrawnOn("sampler"))
                return
    session.log.write(DrawnOn("batches"))
