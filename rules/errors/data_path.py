"""Whether a function makes samples or batches, or works for one that does."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.errors.samples import effects, results
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import callers
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import FAR_HOPS, MAX_HOPS
from loadaudit.rules.model.values import Call, Member, Parameter
from loadaudit.rules.syntax.scope import Scope


def is_suspended_for_cleanup(model: Model, generator: Scope) -> bool:
    """A context manager or a fixture: its `yield` gives no samples."""
    return model.is_decorated(generator, knowledge.CONTEXT_DECORATORS | knowledge.ALWAYS_RESUMED)


def _produces_data(model: Model, function: Scope) -> bool:
    owner = function.parent if function.is_method else None
    if owner and function.name in knowledge.ITEM_HOOKS:
        return not model.inherits(owner, knowledge.MAPPINGS)
    if function.yields:
        return not is_suspended_for_cleanup(model, function)
    if owner and function.name == "next" and model.inherits(owner, knowledge.NODES):
        return True
    return function.is_function and _collates(model, function)


def _collates(model: Model, function: Scope) -> bool:
    """Whether it takes one list, and stacks what is in it."""
    taken = function.parameters[1:] if function.receiver else function.parameters
    if len(taken) != 1 or (function.is_method and function.name != "__call__"):
        return False
    frame, samples = model.frame(function), Parameter(function, taken[0])
    stacks = model.calls_in(frame, knowledge.COLLATES)
    loops = [
        *(loop.iter for loop in function.loops if isinstance(loop, ast.For)),
        *(each.iter for each in function.comprehensions),
    ]
    return bool(stacks) and (
        samples in model.each(loops, frame) or any(call.name.endswith("collate") for call in stacks)
    )


def data_path_entry(model: Model, function: Scope, by_result: bool) -> Scope | None:
    """The function itself, or the caller that makes samples from its result (or, if not `by_result`, its effects)."""
    return _entry(model, function, by_result, FAR_HOPS if by_result else MAX_HOPS)


@remembered
def _entry(model: Model, function: Scope, by_result: bool, hops: int) -> Scope | None:
    if not function.is_function:
        return None
    if _produces_data(model, function):
        return function
    is_special = function.name.startswith("__") and function.name.endswith("__") and function.name != "__call__"
    calls = [frame.call for frame in callers(model, function) if frame.call] if hops and not is_special else []
    if any(call.handover and call.handover.keyword in knowledge.COLLATE_KEYWORDS for call in calls):
        return function
    if by_result and any(map(_maps_a_stream, calls)):
        return function
    nearest_first = sorted(calls, key=lambda each: not _produces_data(model, each.frame.scope))
    return next(filter(None, (_entry_above(model, function, call, by_result, hops) for call in nearest_first)), None)


def _entry_above(model: Model, function: Scope, call: Call, by_result: bool, hops: int) -> Scope | None:
    caller = call.frame.scope
    left = max(hops - (1 if caller.module is function.module else 2), 0)
    if not by_result:
        entry = _entry(model, caller, False, left)
    elif call.written in results(model, caller).nodes:
        entry = _entry(model, caller, True, left)
    else:
        entry = _entry(model, caller, False, left) if call.written in effects(model, caller).nodes else None
    # Any generator counts as the data path, so what lies far below one is followed only within a file.
    is_far = entry is not None and entry is not caller and entry.name not in knowledge.ITEM_HOOKS and bool(entry.yields)
    return None if is_far and caller.module is not function.module else entry


def _maps_a_stream(call: Call) -> bool:
    """As in `WebDataset(urls).map(function)`."""
    to = call.handover and call.handover.to
    if not to or not isinstance(to.callee, Member) or to.name not in knowledge.MAPS:
        return False
    while isinstance(to.callee, Member) and isinstance(to.callee.owner, Call):
        to = to.callee.owner
    return to.name in knowledge.LAZY_PIPELINES
