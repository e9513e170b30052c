"""Number a command's optimizer steps, and note the weights and the loaders' positions after each."""

from __future__ import annotations

import sys
import threading
import weakref
from typing import Any

from ..events.restart import Position, Stepped
from ..families.family import call_before
from ..inspection.reach import is_a
from ..passes.epoch import Epoch
from ..plan import STEPS
from ..samples.digests import short_digest
from ..session import Session
from .training import TrainingWatch

_SAMPLED_PARAMETERS, _SAMPLED_VALUES = 32, 1024


class Steps:
    """A step is written only when the next batch or backward pass comes, since torch.compile may inline its hook."""

    def __init__(self, session: Session, training: TrainingWatch) -> None:
        self._session, self._training = session, training
        self.count = 0
        self.trained_passes: set[tuple[str, int]] = set()
        """By the loader's key and the number of the pass."""
        self._optimizers: list[weakref.ref[Any]] = []
        self._delivered: dict[str, Epoch] = {}
        self._is_drawn_in_thread = False
        self._settled_backwards = 0
        training.before_backward.append(self._before_backward)
        session.imports.hook("torch.optim.optimizer", self._hook_optimizers)

    def _hook_optimizers(self, module: Any) -> None:
        def made(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            self._optimizers.append(weakref.ref(optimizer))

        call_before(module.Optimizer, "__init__", made, self._session)

    def _before_backward(self) -> None:
        if not self._training.backwards and not self.count:
            with self._session.own_work(STEPS):
                self._session.log.write(Stepped(0, 0, self._weights(), []))
        self.settle()

    def delivered(self, epoch: Epoch) -> None:
        key = epoch.reader.loader
        self._delivered.pop(key, None)
        self._delivered[key] = epoch
        self._is_drawn_in_thread |= self._training.thread not in (None, threading.get_ident())

    def settle(self) -> None:
        """Write the step that has ended, if one has."""
        training = self._training
        if training.thread not in (None, threading.get_ident()):
            return
        if self._optimizers:
            has_ended, training.has_updated = training.has_updated, False
        else:
            has_ended = training.backwards > self._settled_backwards
        if not has_ended:
            return
        self.count, self._settled_backwards = self.count + 1, training.backwards
        delivered, self._delivered = self._delivered, {}
        positions = [Position(key, epoch.number, epoch.drawn) for key, epoch in delivered.items()]
        self.trained_passes.update((each.loader, each.number) for each in positions)
        with self._session.own_work(STEPS):
            stepped = Stepped(self.count, training.backwards, self._weights(), positions, self._is_drawn_in_thread)
            self._session.log.write(stepped)

    def _weights(self) -> str:
        optimizers = filter(None, (reference() for reference in self._optimizers))
        groups = (group for optimizer in optimizers for group in getattr(optimizer, "param_groups", ()))
        parameters = [each for group in groups for each in group["params"] if each.numel() and not each.is_meta]
        if not parameters:
            return ""
        stride = -(-len(parameters) // _SAMPLED_PARAMETERS)
        with sys.modules["torch"].no_grad():
            return short_digest([_some_values(each) for each in parameters[::stride]])


def _some_values(parameter: Any) -> Any:
    if is_a(parameter, "torch.distributed.tensor", "DTensor"):
        parameter = parameter.to_local()
    values = parameter.detach().reshape(-1)
    return values[:: max(len(values) // _SAMPLED_VALUES, 1)]
