"""Where each loader was made."""

from __future__ import annotations

import weakref
from types import FrameType
from typing import Any

from ..inspection.reach import attributes_of
from ..origins import USER, Stack, stack_of
from .probe import Probe


class Births(Probe):
    def install(self) -> None:
        self.count = 0
        self._by_loader: dict[int, tuple[weakref.ref[Any], Stack]] = {}
        self._by_dataset: dict[tuple[int, type], Stack] = {}
        self.latest: weakref.ref[Any] | None = None
        if self.session.plan.stage == "checks":
            self.tracer.on_call("data/dataloader.py", "__setattr__", self._attribute_set)

    def _attribute_set(self, frame: FrameType) -> None:
        loader, name, value = (frame.f_locals[each] for each in frame.f_code.co_varnames[:3])
        if name == "dataset":
            self.note(loader, value, frame)

    def note(self, loader: Any, dataset: Any, frame: FrameType) -> None:
        if self.of(loader):
            return
        stack = stack_of(_outside_constructors(frame, loader))
        self.count += 1
        # Lightning and Accelerate build the user's loader anew around the same dataset.
        earlier = (
            self._by_dataset.get((id(each), type(each))) for each in (dataset, attributes_of(dataset).get("dataset"))
        )
        if stack and stack[0].origin != USER:
            stack = next(filter(None, earlier), stack)
        if dataset is not None and any(each.origin == USER for each in stack):
            self._by_dataset[id(dataset), type(dataset)] = stack
        key = id(loader)
        self._by_loader[key] = weakref.ref(loader, lambda _: self._by_loader.pop(key, None)), stack

    def of(self, loader: Any) -> Stack:
        return self._by_loader.get(id(loader), (None, ()))[1]

    def loader_starts(self, loader: Any) -> None:
        self.latest = weakref.ref(loader)
        sampler = type(loader.sampler).__name__
        self.log.write(
            "birth",
            made=self.of(loader),
            workers=loader.num_workers,
            sampler=sampler,
            dataset=type(loader.dataset).__name__,
        )


def _outside_constructors(frame: FrameType | None, loader: Any) -> FrameType | None:
    """Past the frames that work on the loader itself: its subclasses' `__init__`, and frameworks' wrappers of that."""
    found = frame
    for _ in range(16):
        if frame is None:
            break
        code = frame.f_code
        if (
            code.co_argcount
            and code.co_name in ("__init__", "wrapper")
            and frame.f_locals.get(code.co_varnames[0]) is loader
        ):
            found = frame.f_back
        frame = frame.f_back
    return found
