"""See what a command passes to its model, with no hook in torch that a compiled model would notice."""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..session import Session, worker_info
from .tracer import OnReturn, Tracer

_ENTRIES = (
    ("nn/modules/module.py", "_wrapped_call_impl"),
    ("nn/modules/module.py", "_call_impl"),
    ("_dynamo/eval_frame.py", "compile_wrapper"),
    ("_dynamo/eval_frame.py", "_fn"),
)
"""By the release of torch, and by whether a module or a compiled function is called."""


class ModelCalls:
    """A model is the outermost module with parameters, or compiled function, that is called outside a loader."""

    def __init__(self, session: Session, tracer: Tracer) -> None:
        self._session = session
        self.listeners: list[Callable[[str, dict[str, Any]], None]] = []
        """Each gets the name of the model's class, and its arguments by their places and names."""
        self.count = 0
        self._outermost: FrameType | None = None
        for file, function in _ENTRIES:
            tracer.on_call(file, function, self._called)

    def is_inside(self, frame: FrameType | None) -> bool:
        """Whether the frame runs within the model. The tracer may have been off when that returned."""
        while frame and self._outermost:
            if frame is self._outermost:
                return True
            frame = frame.f_back
        return False

    def _called(self, frame: FrameType) -> OnReturn | None:
        session = self._session
        if self.is_inside(frame) or session.consumer == threading.get_ident():
            return None
        if session.serves_loader or worker_info() is not None:
            return None
        own = frame.f_locals
        if frame.f_code.co_filename.endswith("module.py"):
            is_model = next(own["self"].parameters(), None) is not None
        else:
            is_model = type(own.get("self")).__name__ == "OptimizeContext"  # The others switch compiling off.
        if not is_model:
            return None
        self.count, self._outermost = self.count + 1, frame
        inputs = {str(place): value for place, value in enumerate(own.get("args", ()))} | own.get("kwargs", {})
        for listener in self.listeners:
            listener(type(own["self"]).__name__, inputs)
        return self._returned

    def _returned(self, frame: FrameType, result: Any) -> None:
        self._outermost = None
