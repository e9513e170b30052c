"""Whether a command trains: a backward pass or an optimizer step has run."""

from __future__ import annotations

import functools
import gc
import sys
import threading
from typing import Any

from ..inspection.reach import is_a
from ..session import Session


class TrainingWatch:
    def __init__(self, session: Session) -> None:
        self.has_stepped = False
        """Since it was last cleared."""
        self._session = session
        session.imports.hook("torch.autograd", self._hook_backward)
        session.imports.hook("torch.optim.optimizer", self._hook_optimizers)

    def _note(self, *arguments: Any) -> None:
        if self._session.consumer != threading.get_ident():  # A loader may use gradients to make its samples.
            self.has_stepped = True

    def _hook_backward(self, autograd: Any) -> None:
        original = autograd.backward

        @functools.wraps(original)
        def backward(*args: Any, **kwargs: Any) -> Any:
            self._note()
            return original(*args, **kwargs)

        autograd.backward = backward

    def _hook_optimizers(self, optimizer: Any) -> None:
        def stepped(*arguments: Any) -> None:
            self.has_stepped = True  # Nothing is read, since torch.compile may inline this and would guard on it.

        optimizer.register_optimizer_step_post_hook(stepped)


def gradients_are_on() -> bool:
    is_enabled = getattr(sys.modules.get("torch"), "is_grad_enabled", None)
    return is_enabled() if is_enabled else True


def has_model() -> bool:
    """Whether anything shows that the script means to train."""
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    if any(issubclass(kind, getattr(sys.modules.get("torch.optim"), "Optimizer", ())) for kind in kinds):
        return True
    return gradients_are_on() and any(is_a(each, "torch.nn", "Parameter") and each.requires_grad for each in objects)
