"""When a command has shown enough."""

from __future__ import annotations

import time

from .. import shared_flags
from ..events.run import Ending
from ..passes.epoch import Epoch
from ..plan import Pass
from ..session import Session
from .audited_loader import AuditedLoader
from .loaders import Loaders
from .patience import LONG_WAIT, Patience


class Course:
    """As it stands, a command is ended when the loaders that train have been through their passes."""

    def __init__(self, session: Session, loaders: Loaders) -> None:
        self._session, self._loaders = session, loaders
        self._patience = Patience(session.plan.timeout)
        self._wanted_at = 0.0

    def ending(self, loader: AuditedLoader, epoch: Epoch) -> Ending | None:
        """Asked before each batch. Every rank gets its answer at the same one."""
        plan, now = self._session.plan, time.monotonic()
        if self._session.flags[shared_flags.ENDING]:
            return "untrained"
        if not loader.is_wanted:
            if self._hides_the_named_loader(loader, epoch):
                return "measured"
            self._wanted_at = self._wanted_at or now
            return "not-named" if now - self._wanted_at > LONG_WAIT * plan.timeout else None
        self._wanted_at = now
        if loader.seen.trains:
            return self._ending_of_training(loader, epoch)
        if not loader.is_done:
            return None
        if not plan.trains or not any(each in plan.passes for each in (Pass.TIMING, Pass.CHECKPOINT, Pass.RESTARTED)):
            return "measured"
        others = self._loaders.other_than(loader)
        if plan.loader and (not loader.seen.with_gradients or any(each.seen.trains for each in others)):
            return "measured"
        return "untrained" if self._patience.has_run_out(loader, epoch, others) else None

    def _hides_the_named_loader(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        """Whether `--loader` names one that comes only after this long epoch."""
        plan = self._session.plan
        if Pass.ONWARD not in plan.passes or not loader.seen.trains or any(each.is_wanted for each in self._loaders):
            return False
        return loader.trained_batches >= plan.batches and (epoch.length or 0) - epoch.drawn > LONG_WAIT * plan.batches

    def _ending_of_training(self, loader: AuditedLoader, epoch: Epoch) -> Ending | None:
        others = self._loaders.other_than(loader)
        along = (each for each in others if each.is_wanted and each.seen.trains and each.steps_in_a_row)
        return "measured" if loader.is_done and all(each.is_done for each in along) else None

    def draws_on(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        return loader.lacks_whole_epoch(epoch)

    def wants_next_epoch(self, loader: AuditedLoader, epoch: Epoch) -> bool:
        return loader.checked_epochs < 2

    def before_kill(self) -> None:
        pass
