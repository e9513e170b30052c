"""The attributes of torch's modules and classes, by identity."""

from __future__ import annotations

import operator
import sys
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from ..origins import LIBRARY, USER, Frame
from .bytecode import definition_of

_TABLES = {"torch.utils.data._utils.collate": "default_collate_fn_map"}
_MISSING = object()


class Change(NamedTuple):
    label: str
    key: Any
    value: Any
    in_table: bool
    added: bool
    """It is new, and hides nothing inherited."""

    @property
    def name(self) -> str:
        return (
            f"{self.label}[{getattr(self.key, '__name__', self.key)}]" if self.in_table else f"{self.label}.{self.key}"
        )

    @property
    def written_outside(self) -> Frame | None:
        """Where the new value is defined, unless that is in torch, which rebinds many attributes by itself."""
        written = definition_of(self.value)
        return written if written and (written.origin in (USER, LIBRARY) or written.path.endswith("mock.py")) else None


class Snapshot:
    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self._modules: dict[str, ModuleType] = {}
        self._spaces: list[tuple[str, Any, Mapping[Any, Any], dict[Any, Any]]] = []
        self._module_count = 0

    def extend(self) -> None:
        """Take in the modules that have been imported since the last call."""
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        for dotted, module in list(sys.modules.items()):
            is_new = dotted.partition(".")[0] in self._packages and dotted not in self._modules
            if is_new and issubclass(type(module), ModuleType):
                self._modules[dotted] = module
                self._spaces += [
                    (label, owner, space, dict(space)) for label, owner, space in _namespaces(dotted, module)
                ]

    def changes(self, accept: bool = False) -> list[Change]:
        """With `accept`, the next call compares with the present state."""
        found = []
        for label, owner, space, before in self._spaces:
            if len(space) == len(before) and all(map(operator.is_, list(space.values()), before.values())):
                continue
            now = dict(space)
            for key, value in now.items():
                if before.get(key, _MISSING) is not value:
                    found.append(Change(label, key, value, owner is None, key not in before and not _hides(owner, key)))
            if accept:
                before.clear()
                before.update(now)
        for dotted, module in list(self._modules.items()):
            if (stand_in := sys.modules.get(dotted, module)) is not module:
                found.append(Change("sys.modules", dotted, stand_in, in_table=True, added=False))
                self._modules[dotted] = stand_in if accept else module
        return [each for each in found if not (each.added and (each.in_table or isinstance(each.value, ModuleType)))]


def _hides(owner: Any, key: Any) -> bool:
    if owner is None:  # Registering one's own type is what a dispatch table is for.
        return getattr(key, "__module__", "").partition(".")[0] in ("builtins", "torch", "numpy")
    return isinstance(owner, type) and any(key in vars(base) for base in owner.__mro__[1:])


def _namespaces(dotted: str, module: ModuleType) -> Iterator[tuple[str, Any, Mapping[Any, Any]]]:
    if dotted.endswith("config") or ".backends" in dotted:
        return
    space = object.__getattribute__(module, "__dict__")
    yield dotted, module, space
    if (table := _TABLES.get(dotted)) in space:
        yield f"{dotted}.{table}", None, space[table]
    for name, value in list(space.items()):
        if issubclass(type(value), type) and vars(value).get("__module__") == dotted:
            yield f"{dotted}.{name}", value, vars(value)
