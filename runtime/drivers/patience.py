"""When to end a command whose measured loader does not train."""

from __future__ import annotations

import sys
import time
from collections.abc import Collection

from ..passes.epoch import Epoch
from .audited_loader import AuditedLoader
from .training import has_model

LONG_WAIT = 10
"""In timeouts: for training to go on, or for the loader that `--loader` names."""
_GRACE = 1 / 6
_PASSES_BEFORE_TRAINING = 2


class Patience:
    """Validation, a statistics pass, or the batches that a resume skips may all come before the training."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._started: dict[AuditedLoader, tuple[float, int]] = {}
        self._looked = 0.0

    def has_run_out(self, loader: AuditedLoader, epoch: Epoch, others: Collection[AuditedLoader]) -> bool:
        now = time.monotonic()
        if trained := [each.delivered_at for each in others if each.seen.trains]:
            return now - max(trained) > LONG_WAIT * self._timeout
        if any(each.seen.with_gradients and not each.is_done and each.delivered_at > loader.done_at for each in others):
            return False
        since, delivered = self._started.setdefault(loader, (now, loader.delivered))
        waited = now - since
        if "torch.autograd" not in sys.modules or waited > self._timeout:
            return True
        if waited < _GRACE * self._timeout or loader.seen.has_model:
            return False
        if now - self._looked > 1:
            self._looked, loader.seen.has_model = now, has_model()
        pace = waited / max(loader.delivered - delivered, 1)
        ends_soon = epoch.length is not None and (epoch.length - epoch.drawn) * pace < self._timeout - waited
        return not (loader.seen.has_model or (ends_soon and epoch.number <= _PASSES_BEFORE_TRAINING))
