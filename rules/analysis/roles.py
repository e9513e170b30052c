"""Where a function runs: on the data path, in a worker process, in a thread."""

from __future__ import annotations

import ast
from collections.abc import Callable

from loadaudit.rules.analysis.callers import callers, passed_to
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope, last_word
from loadaudit.rules.analysis.symbols import Parameter

ITEM_HOOKS = ("__getitem__", "__getitems__", "__iter__", "__next__", "__aiter__", "__anext__")
_MAPPINGS = ("dict", "Mapping", "MutableMapping", "UserDict", "OrderedDict", "defaultdict")
_CONTEXT_MANAGERS = {"contextmanager", "asynccontextmanager"}
# A test runner resumes these whatever the test did.
_RESUMED = {"fixture", "hookimpl"}


def is_context_manager(function: Scope) -> bool:
    return bool(function.decorators & _CONTEXT_MANAGERS)


def is_always_resumed(function: Scope) -> bool:
    return bool(function.decorators & _RESUMED)


def data_path_entry(names: Names, function: Scope) -> Scope | None:
    """The function itself, or its direct caller, if that one produces samples or batches."""
    if not function.is_function:
        return None
    key = ("data path", function)
    if key not in names.project.memo:
        names.project.memo[key] = _data_path_entry(names, function)
    entry: Scope | None = names.project.memo[key]
    return entry


def _data_path_entry(names: Names, function: Scope) -> Scope | None:
    if _produces_data(names, function) or _is_collate_argument(names, function):
        return function
    if function.name.startswith("__") and function.name.endswith("__") and function.name != "__call__":
        return None
    calling = (scope for _, scope in callers(names, function, ("yield", "collate", *ITEM_HOOKS)))
    return next((scope for scope in calling if _produces_data(names, scope)), None)


def _produces_data(names: Names, function: Scope) -> bool:
    owner = function.parent if function.parent and function.parent.is_class else None
    if owner and function.name in ITEM_HOOKS:
        return not names.inherits(owner, *_MAPPINGS)
    if function.yields:
        return not (is_context_manager(function) or is_always_resumed(function))
    if owner and function.name == "next":
        return names.inherits(owner, "BaseNode")
    return "collat" in (owner.name if owner and function.name == "__call__" else function.name).lower()


def _is_collate_argument(names: Names, function: Scope) -> bool:
    return any(keyword == "collate_fn" for _, _, keyword in passed_to(names, function, "collate_fn"))


def starts_thread(names: Names, function: Scope) -> bool:
    """Whether the function is what a thread was started to run."""
    if function.name == "run" and function.owner and names.inherits(function.owner, "Thread"):
        return True
    return any(
        keyword in ("target", None) and _makes(names, call, scope, "Thread")
        for call, scope, keyword in passed_to(names, function, "Thread")
    )


def runs_in_thread(names: Names, function: Scope) -> bool:
    return _or_its_callers(names, function, lambda each: starts_thread(names, each) or _is_pool_job(names, each))


def runs_in_worker_process(names: Names, function: Scope) -> bool:
    return _or_its_callers(names, function, lambda each: _starts_process(names, each))


def _or_its_callers(names: Names, function: Scope, test: Callable[[Scope], bool], hops: int = 2) -> bool:
    if not function.is_function:
        return False
    outer = [scope for _, scope in callers(names, function)] if hops else []
    return test(function) or any(_or_its_callers(names, scope, test, hops - 1) for scope in dict.fromkeys(outer))


def _is_pool_job(names: Names, function: Scope) -> bool:
    pools = ("ThreadPoolExecutor", "ThreadPool")
    for call, scope, _ in passed_to(names, function, "ThreadPool"):
        receivers = names.resolve(call.func.value, scope) if isinstance(call.func, ast.Attribute) else []
        makers = [*names.resolve(call.func, scope), *(getattr(receiver, "by", "") for receiver in receivers)]
        if any(names.inherits(maker, *pools) for maker in makers):
            return True
    return False


def _starts_process(names: Names, function: Scope) -> bool:
    # A replacement for torch's worker loop has its name, or hands over to it.
    if function.name == "_worker_loop" or "_worker_loop" in function.called:
        return True
    if function.name == "run" and function.owner and names.inherits(function.owner, "Process"):
        return True
    for call, scope, keyword in passed_to(names, function, "Process", "worker_init_fn", "initializer", "spawn"):
        if keyword == "worker_init_fn" or last_word(call.func) in ("spawn", "start_processes"):
            return True
        if _makes(names, call, scope, "Process", "Pool", "ProcessPoolExecutor"):
            return True
    return False


def _makes(names: Names, call: ast.Call, scope: Scope, *class_names: str) -> bool:
    symbols = [symbol for symbol in names.resolve(call.func, scope) if not isinstance(symbol, Parameter)]
    return any(names.inherits(symbol, *class_names) or getattr(symbol, "name", "") in class_names for symbol in symbols)
