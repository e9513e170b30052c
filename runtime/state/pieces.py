"""Describe a footprint's slots, so that the auditor can look for other code that uses them."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections import defaultdict
from types import FrameType, FunctionType, ModuleType
from typing import Any, Literal

from ..events.state import Piece
from ..inspection.bytecode import lines_using, methods_of
from ..inspection.reach import CONTAINERS, attributes_of, is_array, is_generator
from ..origins import LIBRARY, USER, Frame, frame_at, is_fork_point, locate
from .footprint import Footprint, Slot, is_handle, is_shared

_MOVES_A_POSITION = frozenset(
    {"seek", "read", "readline", "readlines", "readinto", "write", "load", "fromfile", "next", "reader", "extractfile"}
)
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
_STANDARD_STREAMS = 3
_MAX_KEYS = 256


def pieces_of(footprint: Footprint, of_sampler: bool, frame: FrameType | None) -> list[Piece]:
    """`frame` is where the loop asks for an epoch."""
    aliases = _aliases(footprint, frame)
    pieces = []
    for path, slot in footprint.slots.items():
        value, seen_from = slot.read(), _seen_from(slot)
        setters, getters = ([], []) if seen_from else _library_methods(slot, footprint)
        piece = Piece(
            path=path,
            name=slot.name,
            holds=kind_of(value, footprint),
            of_sampler=of_sampler,
            classes=[] if seen_from else _class_names(slot.owner),
            seen_from=seen_from,
            aliases=aliases[path],
            keys=named_keys(value, footprint.words),
            setters=setters,
            getters=getters,
        )
        pieces.append(piece)
    return pieces


def kind_of(
    value: Any, footprint: Footprint
) -> Literal["value", "container", "shared", "generator", "iterator", "handle"]:
    if is_generator(value):
        return "generator"
    if is_handle(value):
        return "handle" if _would_be_shared(value, footprint) else "value"
    if is_shared(value):
        return "shared"
    if is_array(value) or issubclass(type(value), CONTAINERS):
        return "container"
    is_native = type(value).__module__ in ("builtins", "itertools", "_csv")
    return "iterator" if is_native and hasattr(type(value), "__next__") else "value"


def _would_be_shared(handle: Any, footprint: Footprint) -> bool:
    """A file that is only mapped, or read at given offsets, has no position to share."""
    if not hasattr(type(handle), "fileno"):
        return True
    with contextlib.suppress(Exception):  # It is closed, or only looks like a file.
        descriptor = handle.fileno()
        if descriptor < _STANDARD_STREAMS:
            return False
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return True
        return "fileno" not in footprint.words or not _MOVES_A_POSITION.isdisjoint(footprint.words)
    return False


def _seen_from(slot: Slot) -> Frame | None:
    if type(slot.owner) is FunctionType:
        code = slot.owner.__code__
        return frame_at(code.co_filename, code.co_firstlineno, code.co_name)
    if isinstance(slot.owner, ModuleType):
        return frame_at(vars(slot.owner)["__file__"], 0, "<module>")
    return None


def _class_names(owner: Any) -> list[str]:
    cls = owner if issubclass(type(owner), type) else type(owner)
    return [each.__name__ for each in cls.__mro__[:-1]]


def named_keys(value: Any, words: set[str]) -> list[str]:
    """Where code spells out some keys of a dictionary, it is taken to read no other."""
    if not issubclass(type(value), dict):
        return []
    keys = itertools.islice(dict.keys(value), _MAX_KEYS)
    return [key for key in keys if type(key) is str and key in words]


def _library_methods(slot: Slot, footprint: Footprint) -> tuple[list[str], list[str]]:
    """The linter reads no installed code, so it is told which methods stand for a write, and which for a read."""
    others = [code for code in methods_of(slot.owner) if slot.name in code.co_names and code not in footprint.codes]
    setters, getters = set[str](), set[str]()
    for at, line in lines_using(others, slot.name):
        if at.origin == LIBRARY and at.function not in _CONSTRUCTORS:
            (setters if slot.name in line.attribute_stores else getters).add(at.function)
    return sorted(setters), sorted(getters)


def _aliases(footprint: Footprint, frame: FrameType | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    while frame and not is_fork_point(frame.f_code.co_filename, frame.f_code.co_name):
        if locate(frame.f_code.co_filename)[1] == USER:
            own = dict(frame.f_locals)
            named = {f"<module>:{name}": value for name, value in list(frame.f_globals.items())}
            named |= {f"{frame.f_code.co_name}:{name}": value for name, value in own.items()}
            named |= {f".{name}": value for name, value in attributes_of(own.get("self")).items()}
            for alias, value in named.items():
                if id(value) in footprint.containers:
                    found[footprint.containers[id(value)]].append(alias)
        frame = frame.f_back
    return found
