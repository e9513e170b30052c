"""Whether a command trains: a backward pass or an optimizer step has run."""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..families.family import call_before
from ..inspection.description import gradients_are_on
from ..inspection.reach import is_a
from ..session import Session


class TrainingWatch:
    def __init__(self, session: Session) -> None:
        self.has_stepped = False
        """Since it was last cleared."""
        self.has_updated = False
        """An optimizer has stepped since this was last cleared."""
        self.backwards = 0
        self.thread: int | None = None
        """That of the backward passes."""
        self.before_backward: list[Callable[[], None]] = []
        self._session, self._is_in_backward = session, False
        session.imports.hook("torch.autograd", self._hook_backward)
        session.imports.hook("torch.optim.optimizer", self._hook_optimizers)
        session.imports.hook("torch.amp.grad_scaler", self._hook_scaler)

    def _hook_backward(self, autograd: Any) -> None:
        original = autograd.backward

        @functools.wraps(original)
        def backward(*args: Any, **kwargs: Any) -> Any:
            # A loader may use gradients to make its samples, and activation checkpointing nests backward passes.
            if self._is_in_backward or self._session.consumer == threading.get_ident():
                return original(*args, **kwargs)
            self.thread = threading.get_ident()
            for callback in self.before_backward:
                callback()
            self.has_stepped, self.backwards, self._is_in_backward = True, self.backwards + 1, True
            try:
                return original(*args, **kwargs)
            finally:
                self._is_in_backward = False

        autograd.backward = backward

    def _hook_optimizers(self, optimizer: Any) -> None:
        def stepped(*arguments: Any) -> None:
            # Nothing is read, since torch.compile may inline this and would guard on it.
            self.has_stepped = self.has_updated = True

        optimizer.register_optimizer_step_post_hook(stepped)

    def _hook_scaler(self, module: Any) -> None:
        """After an overflow it leaves the optimizer out, and the program counts that step all the same."""

        def updated(*args: Any, **kwargs: Any) -> None:
            self.has_updated = True

        call_before(module.GradScaler, "update", updated, self._session)


def has_model() -> bool:
    """Whether anything shows that the script means to train."""
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    if any(issubclass(kind, getattr(sys.modules.get("torch.optim"), "Optimizer", ())) for kind in kinds):
        return True
    return gradients_are_on() and any(is_a(each, "torch.nn", "Parameter") and each.requires_grad for each in objects)
