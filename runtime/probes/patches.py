"""torch's attributes, against a snapshot taken as each of its modules was imported."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ..bytecode import definition_of, lines_using
from ..origins import LIBRARY, USER, Frame
from .probe import Probe

_TABLES = {"torch.utils.data._utils.collate": "default_collate_fn_map"}
_MISSING = object()


class Patches(Probe):
    checks = ("patch-leak",)

    def install(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._spaces: list[tuple[str, Any, Mapping[Any, Any], dict[Any, Any]]] = []
        self._module_count = 0

    def library_imported(self, name: str) -> None:
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        packages = self.session.plan.guarded
        for dotted, module in list(sys.modules.items()):
            if (
                dotted.partition(".")[0] in packages
                and dotted not in self._modules
                and issubclass(type(module), ModuleType)
            ):
                self._modules[dotted] = module
                self._spaces += [
                    (label, owner, space, dict(space)) for label, owner, space in _namespaces(dotted, module)
                ]

    def compare(self, moment: str) -> None:
        found = []
        for label, owner, space, before in self._spaces:
            for key, value in list(space.items()):
                if before.get(key, _MISSING) is not value:
                    found.append(self._describe(label, owner, key, value, added=key not in before))
        for dotted, module in self._modules.items():
            if (now := sys.modules.get(dotted, module)) is not module:
                found.append(self._describe("sys.modules", None, dotted, now, added=False))
        self.log.write("patched", moment=moment, attributes=[each for each in found if each], watched=len(self._spaces))

    def _describe(self, label: str, owner: Any, key: Any, value: Any, added: bool) -> dict[str, Any] | None:
        """None for what torch has rebound by itself."""
        if issubclass(type(value), ModuleType) and added:
            return None
        written = definition_of(value)
        foreign = bool(written and (written.origin in (USER, LIBRARY) or written.path.endswith("mock.py")))
        if owner is None:
            if added and getattr(key, "__module__", "").partition(".")[0] not in ("builtins", "torch", "numpy"):
                return None  # One's own type, registered as intended.
            name, writers = f"{label}[{getattr(key, '__name__', key)}]", self._table_writers(label.rpartition(".")[2])
        else:
            name, writers = f"{label}.{key}", self._writers(key, foreign)
        if not foreign and (added or not any(writer.origin == USER for writer in writers)):
            return None
        shadows = isinstance(owner, type) and any(key in vars(base) for base in owner.__mro__[1:])
        shown = getattr(value, "__qualname__", None) if callable(value) else None
        return {
            "name": name,
            "writers": writers,
            "written": written if foreign else None,
            "value": shown if isinstance(shown, str) else f"a {type(value).__name__}",
            "added": added and not shadows and owner is not None,
        }

    def _writers(self, attribute: Any, foreign: bool) -> list[Frame]:
        if not isinstance(attribute, str):
            return []
        codes = self.tracer.codes
        found = [
            at
            for at, line in lines_using(codes, attribute)
            if attribute in line.stores or "setattr" in line.names or "[]" in line.stores
        ]
        if foreign and not self._ran(found):
            found = [
                at
                for word in ("setattr", "start", "__dict__")
                for at, _ in lines_using(codes, word)
                if at.origin == USER
            ]
        return self._ran(found)

    def _table_writers(self, table: str) -> list[Frame]:
        return self._ran(
            [at for at, line in lines_using(self.tracer.codes, table) if "[]" in line.stores or "update" in line.names]
        )

    def _ran(self, lines: list[Frame]) -> list[Frame]:
        traced = [each for each in list(self.tracer.traced.values()) if each.is_users]
        ran = {(each.code.co_name, line) for each in traced for line in list(each.counts)}
        return [at for at in dict.fromkeys(lines) if at.origin != USER or (at.function, at.line) in ran][:8]


def _namespaces(dotted: str, module: ModuleType) -> Iterator[tuple[str, Any, Mapping[Any, Any]]]:
    space = object.__getattribute__(module, "__dict__")
    if dotted.endswith("config") or ".backends" in dotted:
        return
    yield dotted, module, space
    if (table := _TABLES.get(dotted)) in space:
        yield f"{dotted}.{table}", None, space[table]
    for name, value in list(space.items()):
        if issubclass(type(value), type) and vars(value).get("__module__") == dotted:
            yield f"{dotted}.{name}", value, vars(value)
