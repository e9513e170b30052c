"""What an expression stands for: through imports, aliases, variables, fields, containers and other files."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Iterable, Iterator

from loadaudit.rules.analysis.project import Project
from loadaudit.rules.analysis.scope import Binding, Scope
from loadaudit.rules.analysis.symbols import (
    ANY_NAME,
    Literal,
    Made,
    Member,
    Package,
    Parameter,
    Symbol,
    constant,
)

_MAX_MEANINGS = 24
_MAX_DEPTH = 60
_MAX_STAR_IMPORTS = 24
_MAX_STEPS = 1000
_SAME_ITEMS = {"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter"}


class Names:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._depth = self._steps = 0

    def resolve(self, expression: ast.expr, scope: Scope) -> list[Symbol]:
        """Everything that the expression may stand for."""
        # Containers that are filled from themselves would otherwise take exponential time.
        self._steps = self._steps + 1 if self._depth else 0
        if self._depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return []
        self._depth += 1
        try:
            return list(dict.fromkeys(self._resolve(expression, scope)))[:_MAX_MEANINGS]
        finally:
            self._depth -= 1

    def external(self, expression: ast.expr, scope: Scope) -> set[str]:
        return {symbol for symbol in self.resolve(expression, scope) if isinstance(symbol, str)}

    def functions(self, expression: ast.expr, scope: Scope) -> list[Scope]:
        """The project's functions that run when the expression is called."""
        found: list[Symbol] = []
        for symbol in self.resolve(expression, scope):
            match symbol:
                case Made(by="functools.partial", call=ast.Call(args=[wrapped, *_])):
                    found += self.resolve(wrapped, symbol.scope)
                case Made(by=Scope() as made_by) if made_by.is_class:
                    found += self.member(made_by, "__call__")
                case Scope() if symbol.is_class:
                    found += self.member(symbol, "__init__")
                case _:
                    found.append(symbol)
        return [symbol for symbol in found if isinstance(symbol, Scope) and symbol.is_function]

    def value(self, expression: ast.expr | None, scope: Scope) -> object:
        """The one constant that the expression stands for, else Ellipsis."""
        match self.resolve(expression, scope) if expression else []:
            case [Literal(node=node)]:
                return constant(node)
        return ...

    def strings(self, expression: ast.expr, scope: Scope) -> list[str]:
        """The texts that the expression may be, with ANY_NAME for one that is computed."""
        values = (constant(s.node) if isinstance(s, Literal) else ... for s in self.resolve(expression, scope))
        return [value if isinstance(value, str) else ANY_NAME for value in values] or [ANY_NAME]

    def ancestors(self, cls: Scope) -> list[Scope | str]:
        """The class and all its bases, nearest first; ANY_NAME stands for a base that cannot be resolved."""
        key = ("ancestors", cls)
        if key not in self.project.memo:
            found = self.project.memo[key] = [cls]
            for base in getattr(cls.node, "bases", ()):
                symbols = self.resolve(base.value if isinstance(base, ast.Subscript) else base, cls.parent or cls)
                for symbol in [symbol for symbol in symbols if symbol is not cls] or [ANY_NAME]:
                    if isinstance(symbol, Scope):
                        found += [ancestor for ancestor in self.ancestors(symbol) if ancestor not in found]
                    else:
                        found.append(symbol if isinstance(symbol, str) else ANY_NAME)
        return list(self.project.memo[key])

    def inherits(self, symbol: Symbol, *class_names: str) -> bool:
        """Whether the symbol is, or derives from, an outside class with one of these names."""
        lineage = self.ancestors(symbol) if isinstance(symbol, Scope) and symbol.is_class else [symbol]
        return any(isinstance(base, str) and base.rpartition(".")[2] in class_names for base in lineage)

    def member(self, owner: Symbol, name: str) -> list[Symbol]:
        match owner:
            case str():
                return [name if owner == "builtins" else f"{owner}.{name}"]
            case Package():
                return self._package_member(owner, name)
            case Scope() if owner.is_class:
                return self._class_member(owner, name, self.ancestors(owner)) or [Member(owner, name)]
            case Made(by=Scope() as cls) if cls.is_class:
                return self._class_member(cls, name, self.ancestors(cls)) or [Member(owner, name)]
            case Made(by="super", scope=Scope(owner=Scope() as cls)):
                return self._class_member(cls, name, self.ancestors(cls)[1:]) or [Member(owner, name)]
        return [Member(owner, name)]

    def bound(self, binding: Binding) -> list[Symbol]:
        if binding not in self.project.memo:
            self.project.memo[binding] = []  # A cycle adds nothing.
            self.project.memo[binding] = self._bound(binding)
        symbols: list[Symbol] = self.project.memo[binding]
        return symbols

    def imported(self, dotted: str, importer: Scope) -> list[Symbol]:
        located = self.project.locate(dotted, importer)
        if isinstance(located, str):
            return [located.removeprefix("builtins.")]
        symbols: list[Symbol] = [Package(located[0])]
        for name in located[1][:-1]:
            symbols = [Package(os.path.join(s.stem, name)) for s in symbols if isinstance(s, Package)]
        return self._members(symbols, located[1][-1:]) if located[1] else symbols

    def items(self, container: Symbol, index: object = ...) -> list[Symbol]:
        """What indexing or iterating over the container may give."""
        match container:
            case Literal(node=ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items)):
                chosen = items[index : index + 1] if isinstance(index, int) and index >= 0 else items
                return self._each(chosen, container.scope)
            case Literal(node=ast.Dict(keys=keys, values=values)):
                matching = [value for key, value in zip(keys, values, strict=True) if constant(key) == index]
                return self._each(matching or [*values, *filter(None, keys if index is ... else ())], container.scope)
            case Literal(node=ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.GeneratorExp(elt=item)):
                return self.resolve(item, container.scope)
            case Literal(node=ast.DictComp(value=item)):
                return self.resolve(item, container.scope)
            case Literal(node=ast.BinOp(left=left, right=right)) if self._depth < _MAX_DEPTH:
                return self._each([ast.Subscript(side, ast.Constant(...)) for side in (left, right)], container.scope)
            case Made(by=str(by), call=ast.Call(args=[inner, *_])) if by in _SAME_ITEMS:
                return self.resolve(ast.Subscript(inner, ast.Constant(...)), container.scope)
            case Made(by=Member(owner=Literal(node=ast.Dict(keys=keys, values=values), scope=scope), name="items")):
                pairs = zip(keys, values, strict=True)
                return [Literal(ast.Tuple([key, value]), scope) for key, value in pairs if key]
        return [Member(container, "[]")]

    def _resolve(self, expression: ast.expr, scope: Scope) -> Iterable[Symbol]:
        match expression:
            case ast.Name():
                return self._name(expression, scope)
            case ast.Attribute():
                return self._members(self.resolve(expression.value, scope), [expression.attr])
            case ast.Call():
                return [
                    s for callee in self.resolve(expression.func, scope) for s in self._call(callee, expression, scope)
                ]
            case ast.Subscript():
                return self._subscript(expression, scope)
            case ast.IfExp():
                return self._each([expression.body, expression.orelse], scope)
            case ast.BoolOp():
                return self._each(expression.values, scope)
            case ast.NamedExpr() | ast.Await():
                return self.resolve(expression.value, scope)
        return [Literal(expression, scope)]

    def _each(self, expressions: list[ast.expr], scope: Scope) -> list[Symbol]:
        return [symbol for expression in expressions[:_MAX_MEANINGS] for symbol in self.resolve(expression, scope)]

    def _members(self, owners: list[Symbol], names: list[str]) -> list[Symbol]:
        return [symbol for owner in owners for name in names for symbol in self.member(owner, name)]

    def _name(self, name: ast.Name, scope: Scope) -> list[Symbol]:
        binder = scope.binder(name.id)
        if binder is None:
            return self._star_imported(scope.module, name.id) or [name.id]
        bindings = binder.bindings[name.id]
        if binder is scope and hasattr(name, "lineno"):
            bindings = list(_reaching(bindings, name, scope)) or bindings
        return [symbol for binding in bindings[:_MAX_MEANINGS] for symbol in self.bound(binding)]

    def _bound(self, binding: Binding) -> list[Symbol]:
        scope = binding.scope
        match binding.value:
            case None if scope.parent and binding.name == scope.receiver:
                return [Made(scope.parent, None, scope)]
            case None:
                return [Parameter(scope, binding.name)]
            case str(dotted):
                return self.imported(dotted, scope)
            case Scope() as definition:
                return [definition]
            case expression:
                return self.resolve(expression, scope)

    def _call(self, callee: Symbol, call: ast.Call, scope: Scope) -> list[Symbol]:
        match callee, call.args:
            case "getattr", [owner, name, *_]:
                return self._members(self.resolve(owner, scope), self.strings(name, scope))
            case "vars", [owner]:
                return self._members(self.resolve(owner, scope), ["__dict__"])
            case "typing.cast", [_, value]:
                return self.resolve(value, scope)
            case "importlib.import_module" | "sys.modules.get" | "pytest.importorskip", [name, *_]:
                return self._modules_named(name, scope)
            case "__import__", [name, *rest]:
                whole = rest or call.keywords
                return [dotted if whole else dotted.partition(".")[0] for dotted in self.strings(name, scope)]
            case "importlib.reload", [module]:
                return self.resolve(module, scope)
            case Scope(is_function=True, yields=[], returns=[_, *_]) as function, _:
                key = ("returns", function)
                if key not in self.project.memo:
                    self.project.memo[key] = []
                    self.project.memo[key] = self._each(function.returns, function)
                return list(self.project.memo[key])
        return [Made(callee, call, scope)]

    def _subscript(self, subscript: ast.Subscript, scope: Scope) -> list[Symbol]:
        found: list[Symbol] = []
        for container in self.resolve(subscript.value, scope):
            if container == "sys.modules":
                found += self._modules_named(subscript.slice, scope)
            elif isinstance(container, str) and container.endswith(".__dict__"):
                found += self._members([container.removesuffix(".__dict__")], self.strings(subscript.slice, scope))
            else:
                found += self.items(container, constant(subscript.slice))
        return found

    def _modules_named(self, name: ast.expr, scope: Scope) -> list[Symbol]:
        dotted = [text for text in self.strings(name, scope) if text.replace(".", "").isidentifier()]
        return [symbol for text in dotted for symbol in self.imported(text, scope)] or [Literal(name, scope)]

    def _package_member(self, package: Package, name: str) -> list[Symbol]:
        path = self.project.module_file(package.stem)
        module = self.project.readable_module(path) if path else None
        found = (
            [symbol for binding in module.bindings.get(name, ()) for symbol in self.bound(binding)] if module else []
        )
        if not found and self.project.is_importable(os.path.join(package.stem, name)):
            return [Package(os.path.join(package.stem, name))]
        return found or (module and self._star_imported(module, name)) or [Member(package, name)]

    def _star_imported(self, module: Scope, name: str) -> list[Symbol]:
        key = ("star", module, name)
        # A package's index may re-export hundreds of modules; reading them all would cost more than it tells.
        if 0 < len(module.star_imports) <= _MAX_STAR_IMPORTS and name not in _BUILTINS and key not in self.project.memo:
            self.project.memo[key] = []
            found = [symbol for origin in module.star_imports for symbol in self.imported(origin + name, module)]
            self.project.memo[key] = [symbol for symbol in found if not isinstance(symbol, Member)]
        return list(self.project.memo.get(key, ()))

    def _class_member(self, cls: Scope, name: str, lineage: list[Scope | str]) -> list[Symbol]:
        classes = [ancestor for ancestor in lineage if isinstance(ancestor, Scope)]
        declared = next((ancestor.bindings[name] for ancestor in classes if name in ancestor.bindings), [])
        assigned = [binding for ancestor in classes for binding in ancestor.fields.get(name, ())]
        return [symbol for binding in [*declared, *assigned][:_MAX_MEANINGS] for symbol in self.bound(binding)]


_BUILTINS = frozenset(dir(builtins))


def _reaching(bindings: list[Binding], use: ast.Name, scope: Scope) -> Iterator[Binding]:
    """The bindings above the use, back to the first one that every path to it passes."""
    yield from (binding for binding in bindings if binding.scope is not scope)
    for binding in reversed(bindings):
        if binding.scope is scope and binding.start <= (use.lineno, use.col_offset):
            yield binding
            if use.lineno <= binding.block_end:
                return
