"""A bounded walk over what an object holds. Its cost does not depend on the size of a dataset."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..origins import USER, Stack, locate
from .bytecode import definition_of, lines_using, methods_of

CONTAINERS = (list, tuple, set, frozenset, deque, dict)
_ATOMS = (str, bytes, bytearray, int, float, complex, type(None), type, ModuleType, CodeType)
_ARRAY_CLASSES = {("torch", "Tensor"), ("numpy", "ndarray")}
_MAX_OBJECTS, _MAX_ITEMS, _MAX_DEPTH = 3000, 32, 8


class Held(NamedTuple):
    path: str
    value: Any
    owner: Any
    """The nearest object or module on the way, and `attribute` is its attribute that leads here."""
    attribute: str

    def lines(self, codes: Iterable[CodeType], grows: bool = False) -> Stack:
        """The lines that assign the attribute, or, with `grows`, that add to it. `codes` serve for a global."""
        if isinstance(self.owner, ModuleType):
            codes = [code for code in codes if code.co_filename == self.owner.__file__]
        else:
            codes = methods_of(self.owner)
        adders = {"append", "appendleft", "extend", "add", "update", "setdefault", "insert"}
        used = lines_using(codes, self.attribute)
        return tuple(
            at
            for at, line in used
            if (line.names & adders or "[]" in line.stores if grows else self.attribute in line.stores)
        )


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing the module or running the object's `__class__`."""
    cls = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return isinstance(cls, type) and issubclass(type(value), cls)


def is_array(value: object) -> bool:
    cls: type = type(value)
    return _is_array_class(cls)


@functools.lru_cache(maxsize=256)
def _is_array_class(cls: type) -> bool:
    """This is asked several times for each sample."""
    return any((base.__module__, base.__name__) in _ARRAY_CLASSES for base in cls.__mro__)


def is_generator(value: Any) -> bool:
    if issubclass(type(value), random.Random):
        return not issubclass(type(value), random.SystemRandom)
    is_numpy = is_a(value, "numpy.random", "RandomState") or is_a(value, "numpy.random", "Generator")
    return is_numpy or (is_a(value, "torch", "Generator") and value.device.type == "cpu")


def attributes_of(value: object) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for cls in type(value).__mro__ if hasattr(type(value), "__slots__") else ():
        for name, member in vars(cls).items():
            if type(member).__name__ == "member_descriptor":
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(value)
    return found


def reachable(roots: dict[str, object]) -> Iterator[Held]:
    """The roots, what they hold, and the globals of the user's modules that define them."""
    pending = deque((Held(name, value, None, ""), 0) for name, value in roots.items())
    seen: dict[int, object] = {}
    while pending and len(seen) < _MAX_OBJECTS:
        held, depth = pending.popleft()
        if id(held.value) in seen or issubclass(type(held.value), _ATOMS):
            continue
        seen[id(held.value)] = held.value
        yield held
        if depth < _MAX_DEPTH:
            with contextlib.suppress(RuntimeError):  # Another thread changed a container.
                pending.extend([(inner, depth + 1) for inner in (*_parts(held), *_globals(held.value, seen))])


def _parts(held: Held) -> Iterator[Held]:
    value, kind = held.value, type(held.value)
    inner: Iterable[object] = ()
    if issubclass(kind, dict):
        for position, (key, each) in enumerate(itertools.islice(dict.items(value), _MAX_ITEMS)):
            yield held._replace(path=f"{held.path}[{repr(key) if type(key) in (str, int) else position}]", value=each)
    elif issubclass(kind, CONTAINERS):
        base: Any = next(each for each in CONTAINERS if issubclass(kind, each))
        inner = itertools.islice(base.__iter__(value), _MAX_ITEMS)
    elif kind is FunctionType:
        inner = [each for cell in value.__closure__ or () for each in gc.get_referents(cell)]
    elif kind in (MethodType, functools.partial) or (
        kind.__module__ in ("builtins", "_csv", "itertools") and hasattr(kind, "__next__")
    ):
        inner = [
            each for each in gc.get_referents(value)[:_MAX_ITEMS] if kind is functools.partial or type(each) is not dict
        ]
    elif not (kind.__module__ == "_io" or is_a(value, "torch", "Tensor") or is_a(value, "logging", "Logger")):
        yield from (Held(f"{held.path}.{name}", each, value, name) for name, each in attributes_of(value).items())
    yield from (held._replace(path=f"{held.path}[{index}]", value=each) for index, each in enumerate(inner))


def _globals(value: object, seen: dict[int, object]) -> Iterator[Held]:
    module = sys.modules.get(value.__module__ if type(value) is FunctionType else type(value).__module__)
    file = getattr(module, "__dict__", {}).get("__file__")
    if module and id(module) not in seen and file and locate(file)[1] == USER:
        seen[id(module)] = module
        yield from (Held(name, each, module, name) for name, each in list(vars(module).items()) if name[:2] != "__")


def descriptor_of(value: object) -> int | None:
    if type(value).__module__ == "_io" and isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):
            return value.fileno()
    return None


def is_users(value: object) -> bool:
    written = None if isinstance(value, ModuleType) else definition_of(value)
    return isinstance(value, ModuleType) or bool(written and written.origin == USER)
