"""When each of a rehearsal's two runs has trained enough."""

from __future__ import annotations

import time

from .. import shared_flags
from ..events.run import Ending
from ..passes.draw_on import seconds_to_draw
from ..passes.epoch import Epoch
from ..restarts.writers import wait_for_writers
from ..session import Session
from .audited_loader import AuditedLoader
from .courses import Course
from .loaders import Loaders
from .patience import LONG_WAIT
from .steps import Steps

_FEWEST_STEPS = 4
"""They show how many batches a step takes, and so how many a resume has skipped."""
_STEPS_TO_COMMIT = 2
"""The training loop may put the last touch to what a thread has written, such as a pointer to the latest checkpoint."""
_FOLLOWED_PASSES = 3
"""The resumed epoch, the next, and the start of a third, which shows whether the program's epochs differ at all."""


class _Rehearsal(Course):
    def __init__(self, session: Session, loaders: Loaders, steps: Steps) -> None:
        super().__init__(session, loaders)
        self._steps = steps

    def _stop_after(self, step: int) -> None:
        """Another rank may be in the next step already, and would wait there for this one."""
        flags = self._session.flags
        if not flags[shared_flags.LAST_STEP]:
            flags[shared_flags.LAST_STEP] = step + (self._loaders.world > 1)

    @property
    def _has_stopped(self) -> bool:
        return 0 < self._session.flags[shared_flags.LAST_STEP] <= self._steps.count

    def draws_on(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        return loader.seen.trains and not epoch.ran_out


class UntilCheckpoint(_Rehearsal):
    def _ending_of_training(self, loader: AuditedLoader, epoch: Epoch) -> Ending | None:
        session, flags = self._session, self._session.flags
        # Ranks on other machines see none of our flags, so with them only a count of batches ends the run.
        if flags[shared_flags.HAS_SAVED] and not flags[shared_flags.LAST_STEP] and self._loaders.are_all_local:
            self._wait()
            margin = _STEPS_TO_COMMIT if flags[shared_flags.SAVES_IN_BACKGROUND] else 0
            if not epoch.can_draw_ahead:
                margin = _FEWEST_STEPS  # Only the loop itself can show how an unbroken run goes on.
            self._stop_after(max(self._steps.count, flags[shared_flags.SAVED_STEP]) + margin)
        if not self._has_stopped and (flags[shared_flags.LAST_STEP] or loader.trained_batches < session.plan.batches):
            return None
        self._wait()
        return "checkpointed"

    def _wait(self) -> None:
        wait_for_writers(self._session, LONG_WAIT * self._session.plan.timeout)

    def before_kill(self) -> None:
        self._wait()


class AfterRestart(_Rehearsal):
    """Real steps show where the loop itself ends the epoch. They get as long as drawing on would."""

    _first_step_at = 0.0

    def _ending_of_training(self, loader: AuditedLoader, epoch: Epoch) -> Ending | None:
        plan, now = self._session.plan, time.monotonic()
        self._first_step_at = self._first_step_at or now
        has_enough = self._passes(loader, epoch) >= _FOLLOWED_PASSES or 0 < plan.most_batches <= loader.trained_batches
        if self._steps.count >= _FEWEST_STEPS and (has_enough or now - self._first_step_at > seconds_to_draw(plan)):
            self._stop_after(self._steps.count)
        return "measured" if self._has_stopped else None

    def _passes(self, loader: AuditedLoader, epoch: Epoch) -> int:
        """A trainer may read the resumed epoch through a loader of its own making."""
        earlier = [each for each in self._loaders if each.seen.trains and not each.steps_in_a_row]
        keys = {each.reader.loader for each in (*earlier, loader) if each.made == loader.made}
        own = {each for each in self._steps.trained_passes if each[0] in keys}
        return len(own | {(loader.reader.loader, epoch.number)})

    def wants_next_epoch(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        return self._passes(loader, epoch) == 1
