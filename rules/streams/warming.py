"""Handles that a helper opens and keeps, where building the dataset is what first runs that helper."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules import knowledge
from loadaudit.rules.loading.datasets import fetching, is_sent_to_workers
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.usage import MAX_HOPS, family, instances
from loadaudit.rules.model.values import Call, Frame, Instance, constant_of
from loadaudit.rules.streams.openers import is_for_writing, is_stream, openers
from loadaudit.rules.syntax.scope import Scope, constant, last_word, operands, receiver_of, start_of

_MAX_DEPTH = 8
_FORGETS = (knowledge.EVICTIONS | knowledge.CLEARS_CACHE).words


@dataclass(frozen=True)
class Kept:
    """A handle in a field, a global, a table or a function's cache, by the name of that."""

    opened: Call
    name: str
    is_in_table: bool


@dataclass(frozen=True)
class Warmed:
    """A handle that is open when the workers start."""

    kept: Kept
    call: Call
    """The dataset's own call that brings the open about, and that only building it runs."""
    reader: Scope


def warmed_handles(model: Model, module: Scope) -> Iterator[Warmed]:
    for cls in (each for each in module.scopes if each.is_class and each.children):
        if model.gated and not _may_be_dataset(model, cls):
            continue
        if not any(_kept_while_built(model, Instance(cls))):
            continue
        # An object that the project builds shows what it is given, such as the function that reads its samples.
        datasets = [*map(Instance, family(model, cls)), *instances(model, cls)]
        found = [each for one in datasets for each in _warmed_in(model, one) if each.call.frame.scope.owner is cls]
        # Several calls may open one handle. It is one fault, at the first of them.
        first: dict[ast.Call, Warmed] = {}
        for warmed in sorted(found, key=lambda each: start_of(each.call.node)):
            first.setdefault(warmed.kept.opened.node, warmed)
        yield from first.values()


def _may_be_dataset(model: Model, cls: Scope) -> bool:
    """The cheap test. Most classes are models, whose constructors would take long to follow."""
    if model.method(cls, "__getitem__") or model.inherits(cls, knowledge.DATASETS):
        return True
    heirs = (each for each in cls.module.scopes_mentioning([cls.name]) for each in each.children if each.is_class)
    return any(
        not each.bindings.keys().isdisjoint(knowledge.ITEM_HOOKS) and cls in model.ancestors(each) for each in heirs
    )


def _warmed_in(model: Model, dataset: Instance) -> Iterator[Warmed]:
    if _is_pickled_for_workers(model, dataset.cls):
        return
    fetch = fetching(model, dataset).frames
    fetching_scopes = {frame.scope for frame in fetch}
    for kept, frame in _kept_while_built(model, dataset):
        is_plain_field = frame.receiver == dataset and frame.scope not in fetching_scopes
        if is_plain_field:
            continue  # That one is reported where it is opened.
        steps = (call for call in frame.chain if call.frame.scope not in fetching_scopes)
        call = next((each for each in steps if each.frame.receiver == dataset), None)
        reader = next((each.scope for each in fetch if _reads(model, kept, each)), None)
        if call and reader and not _is_renewed(model, kept, frame, dataset) and is_sent_to_workers(model, dataset.cls):
            yield Warmed(kept, call, reader)


def _is_pickled_for_workers(model: Model, cls: Scope) -> bool:
    """Whether the class says what pickle is to leave out, and the project starts its processes by pickling."""
    if not any(model.method(cls, hook) for hook in knowledge.PICKLING_HOOKS):
        return False
    for word in knowledge.CHOOSES_START_METHOD.words:
        for module in model.project.modules_mentioning(word, cls):
            for call in calls_to(model, module, knowledge.CHOOSES_START_METHOD):
                if any(constant_of(each) in ("spawn", "forkserver") for each in model.given(call, "method", 0)):
                    return True
    return False


def _kept_while_built(model: Model, dataset: Instance) -> Iterator[tuple[Kept, Frame]]:
    constructors = [frame for frame in model.construction(dataset) if frame.call in (None, dataset.call)]
    for frame in with_helpers(model, constructors, MAX_HOPS + 1):
        scope = frame.scope
        if scope.name in CONSTRUCTORS:
            continue
        stores = [(target, value) for target, value in scope.assignments if _outlives_call(target, scope)]
        for call in scope.calls:
            if last_word(call.func) == "setdefault" and call.args[1:] and (table := receiver_of(call)):
                stores.append((ast.Subscript(table, call.args[0]), call.args[1]))
        for target, value in stores:
            place = target.value if isinstance(target, ast.Subscript) else target
            for opened in _handles(model, value, frame):
                yield Kept(opened, _name_of(place, scope), isinstance(target, ast.Subscript)), frame
        if scope.decorators and model.is_decorated(scope, knowledge.CACHES):
            for opened in (each for value in scope.returns for each in _handles(model, value, frame)):
                yield Kept(opened, scope.name, is_in_table=False), frame


def _outlives_call(target: ast.expr, scope: Scope) -> bool:
    return not isinstance(target, ast.Name) or target.id in scope.outer_names


def _handles(model: Model, value: ast.expr, frame: Frame) -> Iterator[Call]:
    """The handles with an offset that the expression may be, if this frame opens them."""
    if not isinstance(value, (ast.Call, ast.Name)) or value in frame.scope.managed:
        return
    for each in model.values(value, frame):
        if isinstance(each, Call) and each.name in openers(model) and each.name not in knowledge.POSITIONLESS:
            is_fresh = any(step.frame is frame for step in (each, *each.frame.chain))
            is_managed = each.node in each.frame.scope.managed
            if is_fresh and not is_managed and is_stream(model, each) and not is_for_writing(model, each):
                yield each


def _name_of(place: ast.expr, scope: Scope) -> str:
    """The field or global that the expression names, also by way of a local variable."""
    bindings = scope.bindings.get(place.id, []) if isinstance(place, ast.Name) and scope.is_function else []
    written = [each.value for each in bindings if not each.adds]
    return last_word(written[0]) if len(written) == 1 else last_word(place)


def _reads(model: Model, kept: Kept, frame: Frame) -> bool:
    """Whether the frame uses the handle in a way that moves its offset."""
    scope = frame.scope
    used = [each.value for each in scope.find(ast.Subscript) if isinstance(each.ctx, ast.Load)]
    used += [loop.iter for loop in scope.loops if not isinstance(loop, ast.While)]
    for call in scope.calls:
        if not model.callees(call, frame) and not model.is_call_to(call, frame, knowledge.POSITIONLESS_USES):
            is_only_asked = model.is_call_to(call, frame, knowledge.INSPECTS)
            used += [] if is_only_asked else filter(None, [receiver_of(call), *operands(call)])
    return any(_is_handle(model, kept, each, frame, _MAX_DEPTH) for each in used)


def _is_handle(model: Model, kept: Kept, node: ast.expr, frame: Frame, depth: int) -> bool:
    scope = frame.scope
    if any(isinstance(each, Call) and each.node is kept.opened.node for each in model.values(node, frame)):
        return True
    sources: list[tuple[ast.expr, Frame]] = []
    match node:
        case ast.Subscript(table) | ast.Call(ast.Attribute(table, "get" | "setdefault")) if (
            kept.is_in_table and _name_of(table, scope) == kept.name
        ):
            return True
        case ast.Attribute(attr=name):
            return name == kept.name and not kept.is_in_table
        case ast.Name(name) if scope.is_function:
            bindings = scope.bindings.get(name, ())
            sources = [(each.value, frame) for each in bindings if isinstance(each.value, ast.expr) and not each.adds]
        case ast.Call():
            sources = [(each, helper) for helper in model.callees(node, frame) for each in helper.scope.returns]
    return depth > 0 and any(_is_handle(model, kept, each, where, depth - 1) for each, where in sources)


def _is_renewed(model: Model, kept: Kept, keeper: Frame, dataset: Instance) -> bool:
    """Whether each worker may get a handle of its own: this one is let go, or is known by its process."""
    steps = [keeper.scope, *(call.frame.scope for call in keeper.chain)]
    building = {frame.scope for frame in with_helpers(model, model.construction(dataset))}
    modules = dict.fromkeys(
        [*(each.module for each in steps), *(each.module for each in model.own_ancestors(dataset.cls))]
    )
    # Until the call that warms it, a constructor only says that there is no handle yet.
    warmed_at = {call.frame.scope: call.node.lineno for call in keeper.chain}
    for scope in (
        each for module in modules for each in module.scopes_mentioning([kept.name, *(s.name for s in steps)])
    ):
        if scope.mentions(*knowledge.TELLS_PROCESSES_APART.words):
            return True
        lines = [node.lineno for node in _lettings_go(kept, scope)]
        if scope in warmed_at or scope.name in CONSTRUCTORS:
            lines = [line for line in lines if line > warmed_at.get(scope, line)]
        if lines and scope.is_function and (scope in building or not _only_at_the_end(scope)):
            return True
    return False


def _only_at_the_end(method: Scope) -> bool:
    return method.name in ("__del__", "__exit__", "close", *knowledge.PICKLING_HOOKS)


def _lettings_go(kept: Kept, scope: Scope) -> Iterator[ast.expr]:
    """Where the scope empties the place, or takes the handle out of it."""
    for target, value in scope.assignments:
        is_empty = constant(value) is None or isinstance(value, (ast.Dict, ast.List))
        if is_empty and _outlives_call(target, scope) and last_word(target) == kept.name:
            yield target
    for store in scope.stores:
        if isinstance(store.ctx, ast.Del) and kept.name in (last_word(store), last_word(store.value)):
            yield store
    for call in scope.calls:
        if last_word(call.func) in _FORGETS and last_word(receiver_of(call)) == kept.name:
            yield call
