"""NaN and infinity in the batches that the loop receives, and whether the loss stays finite after them."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ..events.code import NonFinite
from ..inspection.reach import is_a
from ..samples.values import non_finite_in
from ..samples.walk import Rows, fields_of
from .probe import Probe


class Values(Probe):
    def install(self) -> None:
        self._events: dict[tuple[str, str], NonFinite] = {}
        self._since_backward: list[NonFinite] = []
        self._was_loss_spoiled = False
        self.tracer.on_call("autograd/__init__.py", "backward", self._backward)

    def received(self, batch: Any, rows: Rows) -> None:
        loader = self.session.reader.loader
        for path, value in fields_of(batch):
            if what := non_finite_in(value):
                event = self._events.setdefault((loader, path), NonFinite(f"batch{path}", what, count=0))
                event.count += 1
                self._since_backward.append(event)
                self.log.revise(event)

    def _backward(self, frame: FrameType) -> None:
        """After one loss that is not finite, the weights spoil all later ones."""
        given, suspects, self._since_backward = frame.f_locals["tensors"], self._since_backward, []
        if self._was_loss_spoiled:
            return
        losses = [given] if is_a(given, "torch", "Tensor") else given
        self._was_loss_spoiled = any(non_finite_in(loss) for loss in losses if is_a(loss, "torch", "Tensor"))
        for event in suspects:
            event.spoils_loss = self._was_loss_spoiled
            self.log.revise(event)
