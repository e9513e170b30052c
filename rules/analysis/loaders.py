"""Loader calls, and the dataset classes given to them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules.analysis.callers import arguments, reached_from
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.roles import ITEM_HOOKS
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.symbols import Literal, Made, Parameter, argument, constant

RNG_CLASSES = {"random.Random", "torch.Generator"} | {
    f"numpy.random.{name}" for name in ("RandomState", "default_rng", "Generator")
}
_LOADERS = ("DataLoader", "StatefulDataLoader")
_DATASETS = (
    "Dataset",
    "IterableDataset",
    "IterDataPipe",
    "MapDataPipe",
    "VisionDataset",
    "DatasetFolder",
    "ImageFolder",
)


@dataclass(frozen=True)
class Loader:
    names: Names
    call: ast.Call
    scope: Scope

    def option(self, keyword: str) -> object:
        """The constant given; None if the option is absent, Ellipsis if it cannot be told."""
        if given := argument(self.call, keyword):
            return self.names.value(given, self.scope)
        return ... if any(each.arg is None for each in self.call.keywords) else None

    def may_have_workers(self, at_least: int) -> bool:
        given = argument(self.call, "num_workers", 5)
        symbols = self.names.resolve(given, self.scope) if given else []
        for parameter in [symbol for symbol in symbols if isinstance(symbol, Parameter)]:
            if passed := arguments(self.names, parameter):
                symbols = [*(symbol for symbol in symbols if symbol is not parameter), *passed]
        counts = [constant(symbol.node) if isinstance(symbol, Literal) else ... for symbol in symbols]
        if at_least > 1 and ... in counts and 1 in counts:
            return False  # As in `if workers > 1: workers = 1`.
        return any(count is ... or (isinstance(count, int) and count >= at_least) for count in counts)

    def datasets(self) -> list[Made]:
        given = argument(self.call, "dataset", 0)
        return [symbol for symbol in self.names.resolve(given, self.scope) if isinstance(symbol, Made)] if given else []


def as_loader(names: Names, call: ast.Call, scope: Scope) -> Loader | None:
    if "Loader" not in scope.spelled(call.func):
        return None
    return (
        Loader(names, call, scope)
        if any(names.inherits(s, *_LOADERS) for s in names.resolve(call.func, scope))
        else None
    )


def loaders_in(names: Names, scope: Scope) -> Iterator[Loader]:
    if any("Loader" in word for word in scope.called):
        yield from filter(None, (as_loader(names, call, scope) for call in scope.calls))


def loaders_of(names: Names, cls: Scope) -> list[Loader]:
    """The loaders that the class's own file makes for it."""
    key = ("loaders", cls.module)
    if key not in names.project.memo:
        loaders = [loader for scope in cls.module.walk() for loader in loaders_in(names, scope)]
        by_dataset = names.project.memo[key] = {}
        for loader in loaders:
            for made in loader.datasets():
                by_dataset.setdefault(made.by, []).append(loader)
    return list(names.project.memo[key].get(cls, ()))


def dataset_being_built(names: Names, scope: Scope) -> Scope | None:
    """The dataset class whose constructor this is, or is called by, if workers may load that class."""
    cls = scope.parent
    if cls is None or not cls.is_class or not scope.stores:
        return None
    constructors = _constructors(cls)
    if scope not in constructors and not any(scope.name in constructor.called for constructor in constructors):
        return None
    bases = (base for each in getattr(cls.node, "bases", ()) for base in ast.walk(each) if isinstance(base, ast.expr))
    if not (cls.bindings.keys() & {*ITEM_HOOKS, "__len__"} or any("Data" in cls.spelled(base) for base in bases)):
        return None
    own = loaders_of(names, cls)
    is_loaded = any(loader.may_have_workers(1) for loader in own) if own else names.inherits(cls, *_DATASETS)
    return cls if is_loaded and item_readers(names, cls) and scope not in item_readers(names, cls) else None


def item_readers(names: Names, cls: Scope) -> list[Scope]:
    """The functions that run when a sample is fetched."""
    key = ("item readers", cls)
    if key not in names.project.memo:
        hooks = [hook for name in ITEM_HOOKS for hook in names.member(cls, name) if isinstance(hook, Scope)]
        names.project.memo[key] = [function for hook in hooks for function in reached_from(names, hook, cls)]
    return list(names.project.memo[key])


def fields_holding(names: Names, cls: Scope, scope: Scope, line: int) -> list[str]:
    """The fields that keep the result of the call on `line`, or a part of it, and that nothing sets again."""

    def holds(symbol: object, depth: int = 0) -> bool:
        if isinstance(symbol, Made) and symbol.call:
            return symbol.scope is scope and symbol.call.lineno == line
        inner = names.items(symbol) if isinstance(symbol, Literal) else []
        return depth < 3 and any(holds(each, depth + 1) for each in inner)

    found = []
    for name, bindings in cls.fields.items():
        here = [binding for binding in bindings if binding.scope is scope and isinstance(binding.value, ast.expr)]
        if not here or any(binding.scope not in (scope, *_constructors(cls)) for binding in bindings):
            continue
        value = max(here, key=lambda binding: binding.start).value
        assert isinstance(value, ast.expr)
        # `file["images"]` is a view that reads through the file; `file["images"][:]` is a copy.
        while isinstance(value, ast.Subscript) and isinstance(constant(value.slice), str):
            value = value.value
        made_here = any(
            node.lineno == line for node in ast.walk(value) if isinstance(node, ast.Call) and node is _root_call(value)
        )
        if made_here or any(map(holds, names.resolve(value, scope))):
            found.append(name)
    return found


def _root_call(value: ast.expr) -> ast.expr:
    """`torch.Generator().manual_seed(1)` returns the generator."""
    chained = isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == "manual_seed"
    return value.func.value if chained else value  # type: ignore[attr-defined]


def _constructors(cls: Scope) -> list[Scope]:
    return [child for child in cls.children if child.name in ("__init__", "__post_init__")]
