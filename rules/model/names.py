"""What a name stands for: through variables, closures, imports, re-exports and star imports."""

from __future__ import annotations

import ast
import builtins
import os

from loadaudit.rules.model.base import Values
from loadaudit.rules.model.classes import Classes
from loadaudit.rules.model.values import ITEM, UNKNOWN, Frame, Function, Member, Package, Parameter, Value
from loadaudit.rules.syntax.reaching import lasting, reaching
from loadaudit.rules.syntax.scope import Binding, Scope, end_of, start_of

_MAX_STAR_IMPORTS = 24
_BUILTINS = frozenset(dir(builtins))


class Lookup(Classes):
    def name(self, name: ast.Name, frame: Frame) -> list[Value]:
        scope = frame.scope
        if name.id == ITEM:
            return [UNKNOWN]
        for around, value in reversed(scope.inline_bindings.get(name.id, ())):
            if start_of(around) <= start_of(name) < end_of(around) and not _is_iterated_for(name, value):
                return [Parameter(value, name.id)] if isinstance(value, ast.Lambda) else list(self.values(value, frame))
        binder = scope.binder(name.id)
        if binder is None:
            return list(self._star_imported(scope.module, name.id)) or [name.id]
        if (
            binder is scope
            and not scope.parent
            and name.id in _BUILTINS
            and binder.bindings[name.id][0].start > start_of(name)
        ):
            return [name.id]  # As in `stock_open = open`, above the module's own `open`.
        return self._variable(binder, name.id, frame, name if binder is scope else None)

    def _variable(self, binder: Scope, name: str, frame: Frame, use: ast.Name | None) -> list[Value]:
        bindings = binder.bindings[name]
        if len(bindings) == 1:
            return list(self.bound(bindings[0], self.frame_of(bindings[0].scope, frame)))
        own = [each for each in bindings if each.scope is binder]
        seen = reaching(own, start_of(use)) if use else own if binder.is_function else lasting(own)
        bindings = (seen or own) + [each for each in bindings if each.scope is not binder]
        return self.filled([(each, self.frame_of(each.scope, frame)) for each in bindings], [])

    def bound(self, binding: Binding, frame: Frame) -> Values:
        value = binding.value
        if value is None:
            return self.parameter(frame, binding.name)
        if isinstance(value, str):
            return self.bounded(binding, self.imported, value, binding.scope)
        if isinstance(value, Scope):
            return (value if value.is_class else Function(value, frame if frame.scope.is_function else None),)
        return self.values(value, frame)

    def imported(self, dotted: str, importer: Scope) -> Values:
        located = self.project.locate(dotted, importer, self.options.guarded)
        if isinstance(located, str):
            return (located.removeprefix("builtins."),)
        stem, name = located
        return self.member(Package(stem), name) if name else (Package(stem),)

    def package_member(self, package: Package, name: str) -> list[Value]:
        module = self.project.module_at(package.stem)
        found = self._variable(module, name, self.frame(module), None) if module and name in module.bindings else []
        if not found and self.project.is_importable(os.path.join(package.stem, name)):
            return [Package(os.path.join(package.stem, name))]
        return found or list(self._star_imported(module, name) if module else ()) or [Member(package, name)]

    def _star_imported(self, module: Scope, name: str) -> Values:
        # A package's index may re-export hundreds of modules; reading them all would cost more than it tells.
        if name in _BUILTINS or not 0 < len(module.star_imports) <= _MAX_STAR_IMPORTS:
            return ()

        def search() -> list[Value]:
            found = [each for origin in module.star_imports for each in self.imported(origin + name, module)]
            ours: list[Value] = [each for each in found if not isinstance(each, (Member, str))]
            return ours or [each for each in found if isinstance(each, str)]

        return self.bounded(("star", module, name), search)


def _is_iterated_for(name: ast.Name, value: ast.expr) -> bool:
    """In `[row for row in row]`, the last `row` is the outer one."""
    return not isinstance(value, ast.Lambda) and any(name is each for each in ast.walk(value))
