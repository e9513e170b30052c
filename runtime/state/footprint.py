"""All that some code can touch: its functions, and the attributes and variables that those name.

The walk goes by the names in the code, so it covers branches that have not run. It is bounded, and runs no code of the
user's.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

from ..inspection.bytecode import lines_of
from ..inspection.reach import CONTAINERS, attributes_of, is_a, is_array, is_generator
from ..origins import OURS, STDLIB, USER, locate

_IMPLICIT = frozenset({"__call__", "forward", "__getitem__", "__getitems__", "__iter__", "__next__", "__getattr__"})
"""Methods that run without being named."""
_PLAIN = (str, bytes, bytearray, int, float, complex, type(None), CodeType)
_NATIVE_METHODS = (MethodDescriptorType, WrapperDescriptorType, GetSetDescriptorType)
_MAX_OBJECTS, _MAX_ITEMS, _MAX_DEPTH = 2000, 32, 12


class Slot(NamedTuple):
    """An attribute or a variable that the code names."""

    path: str
    name: str
    read: Callable[[], Any]
    owner: Any
    """The object that has the attribute, or the module or the function that sees the variable."""


class _Object(NamedTuple):
    path: str
    value: Any
    depth: int
    members: dict[str, list[Any]]
    """Those that no code has named so far, each with what it overrides, since a method may call that."""


class Footprint:
    def __init__(self, roots: dict[str, object], not_run: object = None) -> None:
        """The code may hold the object `not_run` and use what it names of it, but does not index or iterate it."""
        self._not_run = not_run
        self.slots: dict[str, Slot] = {}
        self.codes: set[CodeType] = set()
        self.words: set[str] = set(_IMPLICIT)
        self.containers: dict[int, str] = {}
        """By `id`, the path of the slot that holds each container or array, at any depth."""
        self._seen: dict[int, object] = {}
        self._objects: list[_Object] = []
        for name, value in roots.items():
            self._visit(name, value, 0, None)
        while self._follow_named_members():
            pass

    @property
    def is_whole(self) -> bool:
        return len(self._seen) < _MAX_OBJECTS

    @property
    def names(self) -> set[str]:
        """The attributes and globals in its code, without its strings."""
        return {name for code in self.codes for name in code.co_names}

    def _follow_named_members(self) -> bool:
        """Returns whether there were any. Their code may name more."""
        has_followed = False
        for own in list(self._objects):
            for name in sorted(self.words & own.members.keys()):
                has_followed = True
                path = f"{own.path}.{name}"
                functions = [function for member in own.members.pop(name) for function in functions_in(member)]
                for function in functions:
                    self._visit(path, function, own.depth, None)
                if not functions or name in attributes_of(own.value):
                    self._add_slot(Slot(path, name, functools.partial(_member, own.value, name), own.value), own.depth)
        return has_followed

    def _add_slot(self, slot: Slot, depth: int) -> None:
        if slot.path not in self.slots and not slot.name.startswith("__"):
            self.slots[slot.path] = slot
            self._visit(slot.path, slot.read(), depth + 1, slot)

    def _visit(self, path: str, value: Any, depth: int, slot: Slot | None) -> None:
        kind = type(value)
        if issubclass(kind, _PLAIN) or id(value) in self._seen or depth > _MAX_DEPTH or not self.is_whole:
            return
        self._seen[id(value)] = value
        if slot and (is_array(value) or issubclass(kind, CONTAINERS) or is_shared(value)):
            self.containers[id(value)] = slot.path
        if kind is FunctionType:
            self._visit_function(value, depth)
        elif kind is MethodType:
            self._visit(path, value.__self__, depth, slot)
            self._visit(path, value.__func__, depth, slot)
        elif kind is functools.partial:
            self._visit_items(path, (value.func, *value.args, *value.keywords.values()), depth, slot)
        elif issubclass(kind, CONTAINERS):
            self._visit_items(path, value, depth, slot)
        if _has_members(value):
            members = _members(value)
            for name in _IMPLICIT if value is self._not_run else ():
                members.pop(name, None)
            self._objects.append(_Object(path, value, depth, members))

    def _visit_items(self, path: str, container: Any, depth: int, slot: Slot | None) -> None:
        base: Any = next(each for each in CONTAINERS if issubclass(type(container), each))
        items: list[Any] = []
        with contextlib.suppress(RuntimeError):  # Another thread changed it.
            items += itertools.islice(dict.values(container) if base is dict else base.__iter__(container), _MAX_ITEMS)
        for position, item in enumerate(items):
            own_path = f"{path}[{position}]"
            if slot and (is_generator(item) or is_handle(item)):
                self._add_slot(slot._replace(path=own_path, read=lambda item=item: item), depth)  # type: ignore[misc]
            else:
                self._visit(own_path, item, depth + 1, slot)

    def _visit_function(self, function: FunctionType, depth: int) -> None:
        code = function.__code__
        origin = locate(code.co_filename)[1]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if origin == USER:
                self._add_slot(Slot(name, name, functools.partial(_contents, cell), function), depth)
            elif type(_contents(cell)) is FunctionType:  # What a decorator has wrapped.
                self._visit(name, _contents(cell), depth + 1, None)
        if origin in (STDLIB, OURS) or code in self.codes:
            return
        for own in _nested(code):
            self.codes.add(own)
            self.words.update(own.co_names, (each for each in own.co_consts if type(each) is str))
            for name in _globals_of(own) if origin == USER else ():
                if name in function.__globals__:
                    read = functools.partial(function.__globals__.get, name)
                    self._add_slot(Slot(self._unique(name, function), name, read, function), depth)

    def _unique(self, name: str, function: FunctionType) -> str:
        """Two modules may have a variable of one name."""
        other = self.slots.get(name)
        if other is None or getattr(other.owner, "__globals__", None) is function.__globals__:
            return name
        return f"{function.__module__}.{name}"


def is_shared(value: Any) -> bool:
    """Whether every process sees its changes."""
    if is_a(value, "torch", "Tensor"):
        return bool(value.is_cpu and "strided" in str(value.layout) and value.is_shared())
    in_multiprocessing = type(value).__module__.startswith("multiprocessing.")
    return is_a(value, "numpy", "memmap") or (in_multiprocessing and not is_handle(value))


def is_handle(value: object) -> bool:
    """Whether it stands for a file, a pipe or a connection, of which a fork gets no copy of its own."""
    is_native = is_a(value, "sqlite3", "Connection") or is_a(value, "sqlite3", "Cursor")
    return is_native or is_a(value, "multiprocessing.queues", "Queue") or hasattr(type(value), "fileno")


def functions_in(member: Any) -> list[FunctionType]:
    """Those of a method or a property, as its class holds it."""
    kind = type(member)
    if kind is property:
        member = member.fget
    elif kind in (staticmethod, classmethod):
        member = member.__func__
    elif kind is functools.cached_property:
        member = member.func
    elif kind.__module__ == "functools":
        member = getattr(member, "__wrapped__", None)
    return [member] if type(member) is FunctionType else []


def _has_members(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return locate(vars(value).get("__file__") or "<>")[1] == USER
    if is_array(value) or is_generator(value) or is_shared(value) or is_handle(value):
        return False
    return type(value) not in (FunctionType, MethodType, *CONTAINERS) and not is_a(value, "logging", "Logger")


def _members(value: Any) -> dict[str, list[Any]]:
    is_class = issubclass(type(value), type)
    classes = (value if is_class else type(value)).__mro__
    tables = [vars(cls) for cls in classes if cls.__module__ != "builtins"]
    found: dict[str, list[Any]] = {}
    for table in tables if is_class else [*tables, attributes_of(value)]:
        for name, member in table.items():
            if type(member) not in _NATIVE_METHODS:
                found.setdefault(name, []).append(member)
    return found


def _member(owner: Any, name: str) -> Any:
    is_class = issubclass(type(owner), type)
    own = {} if is_class else attributes_of(owner)
    if name in own:
        return own[name]
    classes = (owner if is_class else type(owner)).__mro__
    return next((vars(cls)[name] for cls in classes if name in vars(cls)), None)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _globals_of(code: CodeType) -> list[str]:
    names: set[str] = set()
    for line in lines_of(code).values():
        names |= line.read_globals | (line.stores - line.attribute_stores)
    return sorted(names)
