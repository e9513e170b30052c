"""Where each loader was made, which is what tells loaders apart."""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.run import LoaderMade
from ..inspection.reach import attributes_of
from ..origins import USER, Stack, installed_package, making_stack, users_of
from ..session import Session


@dataclass
class _Creation:
    loader: weakref.ref[Any]
    made: Stack
    made_at: float
    key: str = ""
    first_used_at: float = 0.0
    dataset: int = 0
    is_rebuilt: bool = False
    """A library has made another loader in its place."""


class Creations:
    def __init__(self, session: Session) -> None:
        self.build = 0
        """Counts the calls of a factory, whose loaders are strangers to each other."""
        self._by_loader: dict[int, _Creation] = {}
        self._by_dataset: dict[tuple[int, type], Stack] = {}
        self._by_turns: set[str] = set()
        """The places that make a loader while another of theirs is being read. There the dataset tells them apart."""
        self._keys: dict[tuple[str, int], str] = {}
        self._made = Tally(session.log)
        self.keys_being_read: Callable[[int], set[str]] = lambda dataset: set()
        """Those of the loaders that are in the middle of an epoch, of another dataset than the one with that `id`."""

    def note(self, loader: Any, dataset: Any, frame: FrameType | None) -> None:
        if (key := id(loader)) in self._by_loader:
            return
        stack = making_stack(_outside_constructors(frame, loader))
        if len(stack) > 1 and stack[0].origin != USER and stack[0].function == "__init__":
            stack = stack[1:]  # A library's wrapper, which its caller has asked for.
        # Lightning and Accelerate build the user's loader anew around the same dataset.
        datasets = (dataset, attributes_of(dataset).get("dataset"))
        earlier = (self._by_dataset.get((id(each), type(each))) for each in datasets)
        if (
            stack
            and stack[0].origin != USER
            and (first := next(filter(None, earlier), None))
            and _rebuilds(stack, first)
        ):
            stack = first
            for other in list(self._by_loader.values()):
                other.is_rebuilt |= other.made == stack and other.dataset in map(id, datasets)
        if dataset is not None:
            self._by_dataset[id(dataset), type(dataset)] = stack
        self._by_loader[key] = _Creation(
            weakref.ref(loader, lambda _: self._by_loader.pop(key, None)), stack, time.monotonic(), dataset=id(dataset)
        )
        self._made.add(stack, lambda: LoaderMade(stack))

    def of(self, loader: Any) -> Stack:
        return self._creation(loader).made

    def alive(self) -> list[Any]:
        loaders = (each.loader() for each in list(self._by_loader.values()))
        return [each for each in loaders if each is not None]

    def unused(self) -> list[Any]:
        """Those of the program's own that live, and have never been iterated."""
        every = list(self._by_loader.values())
        own = [each for each in every if users_of(each.made)] or every
        loaders = (each.loader() for each in own if not each.key and not each.is_rebuilt)
        return [each for each in loaders if each is not None]

    def key_of(self, loader: Any) -> str:
        """The same for a loader that is made anew each epoch, and different for two that one line makes together."""
        creation = self._creation(loader)
        if not creation.key:
            place = " ".join(f"{frame.path}:{frame.line}" for frame in creation.made)
            taken = {each.key for each in list(self._by_loader.values()) if each.first_used_at > creation.made_at}
            being_read = self.keys_being_read(creation.dataset)
            keys = [f"{place} {self.build}.{number}" for number in range(len(taken | being_read) + 1)]
            if being_read.intersection(keys):
                self._by_turns.add(place)
            if place in self._by_turns:
                keys.insert(0, self._keys.get((place, creation.dataset), keys[0]))
            creation.key = self._keys[place, creation.dataset] = next(k for k in keys if k not in taken | being_read)
            creation.first_used_at = time.monotonic()
        return creation.key

    def _creation(self, loader: Any) -> _Creation:
        self.note(loader, None, sys._getframe(2))  # It may have been made before we started.
        return self._by_loader[id(loader)]


def _rebuilds(stack: Stack, first: Stack) -> bool:
    """An installed program may itself make two loaders of one dataset."""
    return bool(users_of(first)) or installed_package(stack[0].path) != installed_package(first[0].path)


def _outside_constructors(frame: FrameType | None, loader: Any) -> FrameType | None:
    """Past the frames that work on the loader itself: its subclasses' `__init__`, and frameworks' wrappers of that."""
    found = frame
    for _ in range(16):
        if frame is None:
            break
        code = frame.f_code
        is_constructor = code.co_argcount and code.co_name in ("__init__", "wrapper")
        if is_constructor and frame.f_locals.get(code.co_varnames[0]) is loader:
            found = frame.f_back
        frame = frame.f_back
    return found
