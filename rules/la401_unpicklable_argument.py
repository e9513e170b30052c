from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules.analysis.callers import given
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.loaders import Loader, as_loader
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Site, keyword_argument
from loadaudit.rules.analysis.symbols import Literal, Made, Parameter, Symbol, argument
from loadaudit.rules.rule import Hit, rule

_SENT = (("dataset", 0), ("collate_fn", None), ("worker_init_fn", None))
_LOCKS = ("threading.Lock", "threading.RLock", "threading.Condition", "threading.Event", "threading.local")


@rule(
    "LA401",
    "unpicklable-argument",
    trigger=Trigger.LOADER,
    confirmed_by="unpicklable",
    remedy="use a module-level function or class, with `functools.partial` for its arguments",
)
def unpicklable_argument(site: Site) -> Iterator[Hit]:
    """A lambda, a closure or something else that cannot be pickled goes to a loader with workers.

    It works under fork and fails where workers are spawned: on macOS, on Windows, and on Linux from Python 3.14.

    Example:
        from torch.utils.data import DataLoader

        def build(dataset):
            return DataLoader(dataset, collate_fn=lambda items: items[0], num_workers=2)

    Instead:
        from operator import itemgetter
        from torch.utils.data import DataLoader

        def build(dataset):
            return DataLoader(dataset, collate_fn=itemgetter(0), num_workers=2)

    Quiet with no workers, and with an explicit fork context.
    """
    for call in site.find(cst.Call):
        loader = as_loader(site.names, site.call_term(call), site.scope)
        if not loader or not loader.may_have_workers(1) or _may_fork(loader):
            continue
        for keyword, position in _SENT:
            value = keyword_argument(call, keyword, position)
            what = value and _first_unpicklable(site.names, site.resolve(value))
            if value and what:
                message = f"`{keyword}` holds {what}, so spawned workers cannot start (macOS, Windows, Python 3.14)"
                yield Hit(value, message, subject=keyword)


def _may_fork(loader: Loader) -> bool:
    context = argument(loader.call, "multiprocessing_context")
    calls = [
        call
        for scope in loader.scope.module.users.get("set_start_method", ())
        for call in scope.calls
        if scope.spelled(call.func) == "set_start_method"
    ]
    chosen = {
        node.value for each in (context, *calls) if each for node in ast.walk(each) if isinstance(node, ast.Constant)
    }
    return "fork" in chosen or (context is not None and not chosen)


def _first_unpicklable(names: Names, symbols: list[Symbol], depth: int = 0) -> str | None:
    return next(filter(None, (_unpicklable(names, symbol, depth) for symbol in symbols)), None) if depth < 5 else None


def _unpicklable(names: Names, symbol: Symbol, depth: int) -> str | None:
    match symbol:
        case Literal(node=ast.Lambda()):
            return "a lambda"
        case Literal(node=ast.Tuple() | ast.List() | ast.Dict()):
            return _first_unpicklable(names, names.items(symbol), depth + 1)
        case Scope(parent=Scope(is_function=True)):
            return f"the local {'class' if symbol.is_class else 'function'} `{symbol.name}`"
        case Made(by=str(by)) if by in _LOCKS:
            return f"a `{by}`"
        case Made(by=Scope(is_function=True, yields=[_, *_])) if depth:
            return "a generator"
        case Made(by=Scope(is_class=True) as cls, call=ast.Call()):
            return _unpicklable(names, cls, depth) or _first_unpicklable(names, _kept(names, cls, symbol), depth + 1)
        case Made(by=str(by), call=ast.Call() as call) if by == "functools.partial" or by.startswith("torchvision."):
            operands = [*call.args, *(keyword.value for keyword in call.keywords)]
            return _first_unpicklable(
                names, [s for each in operands for s in names.resolve(each, symbol.scope)], depth + 1
            )
    return None


def _kept(names: Names, cls: Scope, made: Made) -> list[Symbol]:
    """What the constructor stores in the instance, unless the class decides for itself what is pickled."""
    classes = [each for each in names.ancestors(cls) if isinstance(each, Scope)]
    if names.inherits(cls, "IterDataPipe", "MapDataPipe") or any(
        {"__getstate__", "__reduce__"} & each.bindings.keys() for each in classes
    ):
        return []
    constructors = [each for each in names.member(cls, "__init__") if isinstance(each, Scope)]
    fields = [
        each
        for owner in classes
        for bindings in owner.fields.values()
        for each in bindings
        if each.scope in constructors
    ]
    kept: list[Symbol] = []
    for symbol in (symbol for binding in fields for symbol in names.bound(binding)):
        passed = given(symbol, made.call) if isinstance(symbol, Parameter) and made.call else None
        kept += names.resolve(passed, made.scope) if passed else [symbol]
    return kept
