"""The cheap tests, on the `ast` outline, that decide which scopes reach libcst.

A trigger may fire where its rules find nothing, but never the reverse. A test compares gated and ungated results.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import Enum, auto

from loadaudit.rules.analysis.callers import passed_to
from loadaudit.rules.analysis.exceptions import built_exception, unread_locals
from loadaudit.rules.analysis.handlers import may_hide_error
from loadaudit.rules.analysis.loaders import RNG_CLASSES, dataset_being_built, loaders_in
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.openers import opens_stream, stores_streams, yields_streams
from loadaudit.rules.analysis.roles import data_path_entry, runs_in_thread, starts_thread
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.streams import CLOSERS, EVICTIONS
from loadaudit.rules.analysis.targets import (
    GLOBAL_SEEDS,
    IMPORT_EFFECTS,
    SETTERS,
    is_setting,
    mocked_by,
    set_by,
    stored_to,
    writes_guarded,
)

_SEEDS = {"seed", "manual_seed"}
_RNG_WORDS = {dotted.rpartition(".")[2] for dotted in RNG_CLASSES}


class Trigger(Enum):
    PATCH = auto()
    IMPORT_EFFECT = auto()
    GLOBAL_IN_THREAD = auto()
    DROPPED_EXCEPTION = auto()
    DATA_PATH_HANDLER = auto()
    EXIT_HANDLER = auto()
    PRODUCER = auto()
    GENERATOR = auto()
    STREAM_DISCARD = auto()
    STREAM_FORK = auto()
    DATASET_OPEN = auto()
    LOADER = auto()
    RANDOMNESS = auto()
    SAMPLER = auto()


def fires(trigger: Trigger, names: Names, scope: Scope) -> bool:
    return bool(_TESTS[trigger](names, scope))


def _patch(names: Names, scope: Scope) -> object:
    if writes_guarded(names, scope):
        written = [dotted for store in scope.stores for dotted in stored_to(names, store, scope)]
        written += [dotted for call in scope.calls for dotted in set_by(names, call, scope)]
        if not all(map(is_setting, written)):
            return True
    if scope.called & SETTERS.keys() and sum(scope.spelled(call.func) in SETTERS for call in scope.calls) > 1:
        return True
    if "start" not in scope.called or "patch" not in scope.source.text:
        return False
    started = [
        call.func.value for call in scope.calls if isinstance(call.func, ast.Attribute) and call.func.attr == "start"
    ]
    return any(mocked_by(names, symbol) for receiver in started for symbol in names.resolve(receiver, scope))


def _import_effect(names: Names, scope: Scope) -> object:
    imports = (each.value for bindings in scope.bindings.values() for each in bindings if isinstance(each.value, str))
    return not scope.parent and (
        scope.called & IMPORT_EFFECTS.keys() or any(name.split(".")[0] == "dill" for name in imports)
    )


def _global_in_thread(names: Names, scope: Scope) -> object:
    writes_identity = "_worker_info" in scope.source.text and writes_guarded(names, scope)
    return (writes_identity or _seeds_globally(names, scope)) and runs_in_thread(names, scope)


def _seeds_globally(names: Names, scope: Scope) -> bool:
    seeds = (call for call in scope.calls if scope.spelled(call.func) in _SEEDS) if scope.called & _SEEDS else ()
    return any(names.external(call.func, scope) & GLOBAL_SEEDS for call in seeds)


def _dropped_exception(names: Names, scope: Scope) -> object:
    dropped = [*scope.expressions, *(value for _, value in unread_locals(scope))]
    return any(built_exception(names, expression, scope) for expression in dropped)


def _exit_handler(names: Names, scope: Scope) -> object:
    for statement in scope.tries:
        if any(map(_jumps_out, statement.finalbody)):
            return True
        for clause in statement.handlers if scope.yields else ():
            words = (
                {scope.spelled(node) for node in ast.walk(clause.type) if isinstance(node, ast.expr)}
                if clause.type
                else set()
            )
            catches_exit = not clause.type or words & {"BaseException", "GeneratorExit"}
            if catches_exit and not isinstance(clause.body[-1], (ast.Raise, ast.Return)):
                return True
    return scope.yields and "suppress" in scope.called and scope.reads & {"BaseException", "GeneratorExit"}


def _jumps_out(node: ast.AST, jumps: tuple[type, ...] = (ast.Return, ast.Break, ast.Continue)) -> bool:
    inner = (ast.Return,) if isinstance(node, (ast.For, ast.While)) else jumps
    return isinstance(node, jumps) or any(_jumps_out(child, inner) for child in ast.iter_child_nodes(node))


def _generator(names: Names, scope: Scope) -> object:
    if not scope.yields:
        return False
    closes = (
        [call for call in scope.calls if scope.spelled(call.func) in CLOSERS]
        if scope.called.intersection(CLOSERS)
        else []
    )
    final = [(each.finalbody[0].lineno, each.end_lineno or 0) for each in scope.tries if each.finalbody]
    first_pause = min(pause.lineno for pause in scope.yields)
    exposed = [
        call for call in closes if call.lineno >= first_pause and not any(a <= call.lineno <= b for a, b in final)
    ]
    return any(scope.spelled(call.func) != "release" for call in exposed) or opens_stream(names, scope)


def _stream_discard(names: Names, scope: Scope) -> object:
    skipping = [
        loop for loop in scope.loops if any(loop.lineno <= line <= (loop.end_lineno or 0) for line in scope.skips)
    ]
    if skipping and (scope.yields or "append" in scope.called) and opens_stream(names, scope):
        return True
    sources = [*scope.filters, *(loop.iter for loop in skipping if not isinstance(loop, ast.While))]
    if any(yields_streams(names, source, scope) for source in sources) or _takes_streams(
        names, scope, "filter", "filterfalse", "Filter"
    ):
        return True
    containers = [store.value for store in scope.stores if isinstance(store.ctx, ast.Del)]
    if scope.called.intersection(EVICTIONS):
        methods = [each.func for each in scope.expressions if isinstance(each, ast.Call)]
        containers += [each.value for each in methods if isinstance(each, ast.Attribute) and each.attr in EVICTIONS]
    return any(stores_streams(names, container, scope) for container in containers)


def _takes_streams(names: Names, scope: Scope, *words: str) -> bool:
    for call in scope.calls if scope.called.intersection(words) else ():
        operands = [*call.args, *([call.func.value] if isinstance(call.func, ast.Attribute) else [])]
        if scope.spelled(call.func) in words and any(yields_streams(names, each, scope) for each in operands):
            return True
    return False


def _randomness(names: Names, scope: Scope) -> object:
    if scope.called & _RNG_WORDS and dataset_being_built(names, scope):
        return True
    if not _seeds_globally(names, scope):
        return False
    return any(loaders_in(names, scope)) or any(passed_to(names, scope, "worker_init_fn"))


_TESTS: dict[Trigger, Callable[[Names, Scope], object]] = {
    Trigger.PATCH: _patch,
    Trigger.IMPORT_EFFECT: _import_effect,
    Trigger.GLOBAL_IN_THREAD: _global_in_thread,
    Trigger.DROPPED_EXCEPTION: _dropped_exception,
    Trigger.DATA_PATH_HANDLER: lambda names, scope: may_hide_error(scope) and data_path_entry(names, scope),
    Trigger.EXIT_HANDLER: _exit_handler,
    Trigger.PRODUCER: lambda names, scope: (
        scope.loops and scope.called & {"put", "put_nowait"} and starts_thread(names, scope)
    ),
    Trigger.GENERATOR: _generator,
    Trigger.STREAM_DISCARD: _stream_discard,
    Trigger.STREAM_FORK: lambda names, scope: _takes_streams(names, scope, "fork", "Forker", "tee"),
    Trigger.DATASET_OPEN: lambda names, scope: dataset_being_built(names, scope) and opens_stream(names, scope),
    Trigger.LOADER: lambda names, scope: any(loader.may_have_workers(1) for loader in loaders_in(names, scope)),
    Trigger.RANDOMNESS: _randomness,
    Trigger.SAMPLER: lambda names, scope: scope.loops and "DistributedSampler" in scope.called,
}
