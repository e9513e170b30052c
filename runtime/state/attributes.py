"""A bounded snapshot of what a dataset holds, to be compared with a later one in the same process."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..inspection.bytecode import lines_using, methods_of
from ..inspection.reach import CONTAINERS, Held, attributes_of, is_a, is_array, is_users
from ..origins import USER, locate
from ..samples.digests import short_digest

_SCALARS = (str, bytes, int, float, type(None))
_ITEMS, _MAX_ATTRIBUTES = 32, 5000


class Value(NamedTuple):
    held: Held
    summary: str
    entries: int | None
    """Of a dictionary."""


def snapshot(reached: Iterable[Held]) -> dict[str, Value]:
    """By path. What lies in shared memory is left out, since every process sees its changes."""
    attributes = itertools.islice(_attributes(reached), _MAX_ATTRIBUTES)
    return {
        held.path: Value(held, summary, dict.__len__(held.value) if issubclass(type(held.value), dict) else None)
        for held in attributes
        if (summary := summary_of(held.value)) is not None
    }


def _attributes(reached: Iterable[Held]) -> Iterator[Held]:
    modules: dict[str, ModuleType] = {}
    for held in reached:
        value = held.value
        if (
            issubclass(type(value), CONTAINERS)
            or is_array(value)
            or type(value).__module__.startswith("multiprocessing")
        ):
            continue
        own = attributes_of(value)
        for cls in type(value).__mro__[:-1] if is_users(value) else ():
            own = {name: each for name, each in vars(cls).items() if isinstance(each, _SCALARS)} | own
        yield from (Held(f"{held.path}.{name}", each, value, name) for name, each in own.items() if name[:2] != "__")
        module = sys.modules.get(
            getattr(value, "__module__", "") if callable(value) and not own else type(value).__module__
        )
        if module and locate(vars(module).get("__file__") or "<>")[1] == USER:
            modules[module.__name__] = module
    for module in modules.values():
        yield from (Held(name, each, module, name) for name, each in list(vars(module).items()) if name[:2] != "__")


def summary_of(value: Any, depth: int = 0) -> str | None:
    """A few words that change when the value does, or the start of a container. None for shared memory."""
    if isinstance(value, _SCALARS):
        return repr(value[:60] if isinstance(value, (str, bytes)) else value)
    if is_array(value):
        is_shared = value.is_shared() if hasattr(value, "is_shared") else is_a(value, "numpy", "memmap")
        return None if is_shared else f"an array {short_digest(_corner(value))[:6]}"
    if issubclass(type(value), CONTAINERS) and not depth:
        base: Any = next(each for each in CONTAINERS if issubclass(type(value), each))
        items = itertools.islice(dict.values(value) if base is dict else base.__iter__(value), _ITEMS)
        content = short_digest([summary_of(each, 1) for each in items])
        return f"a {base.__name__} of {base.__len__(value)} {content[:6]}".strip()
    return f"a {type(value).__name__} at {id(value):#x}"


def _corner(array: Any) -> Any:
    is_sliceable = "strided" in str(getattr(array, "layout", "strided")) and not getattr(array, "is_nested", False)
    return array[(slice(0, 4 if array.ndim > 1 else _ITEMS),) * array.ndim] if is_sliceable else None


def read_by(attributes: list[Held], codes: list[CodeType]) -> list[Held]:
    """Those that a method of their owner reads, or code that names the owner too."""
    naming: dict[str, list[CodeType]] = {held.attribute: [] for held in attributes}
    for code in codes:
        for name in naming.keys() & code.co_names:
            naming[name].append(code)
    return [held for held in attributes if _is_read_by(held, naming[held.attribute])]


def _is_read_by(held: Held, users: list[CodeType]) -> bool:
    if isinstance(held.owner, ModuleType):
        lines = lines_using((code for code in users if code.co_filename == held.owner.__file__), held.attribute)
        return any(held.attribute in line.read_globals for _, line in lines)
    owner_name = held.path.split(".")[-2].partition("[")[0]
    own = methods_of(held.owner) if users else []
    users = [code for code in users if code in own or owner_name in (*code.co_names, *code.co_varnames)]
    return any(held.attribute not in line.stores for _, line in lines_using(users, held.attribute))
