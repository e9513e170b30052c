"""What the seed in a `worker_init_fn` is made of, and so whether it changes from epoch to epoch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum

from loadaudit.rules import knowledge
from loadaudit.rules.loading.datasets import fetching
from loadaudit.rules.loading.epochs import Pass, passes, trains
from loadaudit.rules.loading.loaders import Loader, as_loader
from loadaudit.rules.loading.roles import handovers
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import contexts
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.flags import default_truth, runs_by_default
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import WORKER_ID
from loadaudit.rules.model.usage import FAR_HOPS
from loadaudit.rules.model.values import (
    UNKNOWN,
    Call,
    Expression,
    Frame,
    Function,
    Instance,
    Member,
    Parameter,
    Value,
    constant_of,
    made_by,
    name_of,
    source_of,
)
from loadaudit.rules.syntax.reaching import reaching
from loadaudit.rules.syntax.scope import Scope, constant, last_word, operands, start_of

_MAX_DEPTH = 12


class Part(Enum):
    FIXED = "a constant, a setting or the rank"
    WORKER = "the worker's id"
    OPEN = "what a caller passes, which may be an epoch"
    NONE = "None, which stands for no seed"
    VARYING = "anything else"


def repeating_seeds(model: Model, seeding: Call) -> Iterator[tuple[set[Part], Loader]]:
    """Each loader whose `worker_init_fn` runs the call with a seed that no epoch changes, and what it is made of."""
    seed = next(iter(operands(seeding.node)), None)
    if seed is None or _is_drawn(model, seed, seeding.frame) or not _has_worker_init(model, seeding.frame.scope.module):
        return
    for frame in contexts(model, seeding.frame.scope, FAR_HOPS):
        for handover in handovers(model, frame, seeding.node):
            loader = as_loader(model, handover.to) if handover.to and handover.keyword == "worker_init_fn" else None
            if loader is None or not loader.may_have_workers:
                continue
            parts = seed_parts(model, seed, frame, _MAX_DEPTH)
            if Part.VARYING in parts or (Part.OPEN in parts and not _serves_many_epochs(model, loader)):
                continue
            # A seed that may be None counts where a caller gives a number instead.
            if Part.NONE in parts and (Part.FIXED not in parts or not runs_by_default(model, seeding.node, frame)):
                continue
            if not _only_evaluates(model, loader) and not _draws_only_from_others(model, loader, seeding.frame):
                yield parts, loader


def _is_drawn(model: Model, seed: ast.expr, frame: Frame) -> bool:
    """The cheap test, which spares the search for the callers of a function that seeds from torch or the clock."""
    return any(made_by(each) in knowledge.DRAWS | knowledge.CLOCKS for each in model.values(seed, frame))


@remembered
def _has_worker_init(model: Model, module: Scope) -> bool:
    """Whether any file of the project gives a loader one."""
    keyword = "worker_init_fn"
    return not model.gated or keyword in module.source.text or any(model.project.paths_mentioning(keyword, module))


def _passes_over(model: Model, loader: Loader) -> list[Pass]:
    """Without those over the loaders that other callers get from the same factory."""
    return [each for each in passes(model, loader.call.node, loader.scope) if each.runs_result_of(loader.call)]


def _serves_many_epochs(model: Model, loader: Loader) -> bool:
    """Whether the loader is built once, outside the loop of its epochs. What it was given then cannot change."""
    return any(each.epoch_loop and not each.is_rebuilt_each_epoch for each in _passes_over(model, loader))


def _only_evaluates(model: Model, loader: Loader) -> bool:
    """Evaluation is meant to be the same each time."""
    runs = _passes_over(model, loader)
    if not runs or any(trains(model, each) is not False for each in runs):
        return False
    # A function that trains may well put some other model into evaluation mode.
    scopes = (scope for each in runs for scope in each.frame.scope.scopes)
    return not any(scope.mentions(*knowledge.LEARNS.words) for scope in scopes)


def keeps_workers(model: Model, loader: Loader) -> bool:
    """Whether its workers may be persistent, other than by a setting that is off by default."""
    given = loader.argument("persistent_workers") if loader.may_have("persistent_workers") else []
    return any(default_truth(model, each.node, each.frame) is not False for each in given)


def _draws_only_from_others(model: Model, loader: Loader, seeder: Frame) -> bool:
    """Whether the dataset is in sight, and its draws come from global generators that torch still seeds anew."""
    seeded = {_package(call.name) for call in model.calls_in(seeder, knowledge.GLOBAL_SEEDS)}
    datasets = [each for each in loader.values("dataset") if isinstance(each, Instance)]
    if len(datasets) != len(loader.values("dataset")) or loader.argument("collate_fn"):
        return False
    drawn: set[str] = set()
    for fetch in (fetching(model, each) for each in datasets):
        calls = [call for frame in fetch.frames for node in frame.scope.calls for call in model.calls(node, frame)]
        if not fetch.is_whole or any(map(_is_out_of_sight, calls)):
            return False
        drawn.update(_package(call.name) for call in calls if call.name in knowledge.DRAWS)
    return bool(drawn) and drawn.isdisjoint({*seeded, ""})


def _package(name: str) -> str:
    """Empty for a method, which may be that of any generator."""
    return name.partition(".")[0]


def _is_out_of_sight(call: Call) -> bool:
    """A transform that is handed in, or that a library makes, may draw from any generator."""
    callee = call.callee
    if isinstance(callee, Member):
        return callee is UNKNOWN or isinstance(callee.owner, Instance)
    if isinstance(callee, Call):
        return callee.name not in knowledge.COMPOSERS
    if isinstance(callee, str):
        return not knowledge.is_plain_data(callee)
    return isinstance(callee, Parameter)


@remembered
def seed_parts(model: Model, node: ast.expr, frame: Frame, depth: int) -> set[Part]:
    """Follows the expression as it is written, since its value alone does not show whether a loop changes it."""
    if not depth:
        return {Part.VARYING}
    match node:
        case _ if node is WORKER_ID:
            return {Part.WORKER}
        case ast.BinOp(left, _, right):
            return _parts_of(model, [Expression(left, frame), Expression(right, frame)], depth)
        case ast.IfExp(_, body, orelse):
            return _parts_of(model, [Expression(body, frame), Expression(orelse, frame)], depth)
        case ast.Name(name) if name not in frame.scope.inline_bindings:
            return _variable_parts(model, node, frame, depth)
        case ast.Subscript(ast.expr() as table) if "os.environ" in model.values(table, frame):
            return {Part.FIXED}
        case ast.Subscript(ast.Call(), ast.Constant(int())):
            pass  # One of a helper's results, as in `rank, world = get_ranks()`.
        case ast.Subscript(_, key) if not isinstance(constant(key), str):
            return {Part.VARYING}
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            if _is_changed_later(model, name, frame.scope.module):
                return {Part.VARYING}
        case ast.Call() if helpers := model.callees(node, frame):
            return _parts_of(model, [Expression(each, one) for one in helpers for each in one.scope.returns], depth)
    parts = [_value_parts(model, value, depth) for value in model.values(node, frame)]
    return set().union(*parts) or {Part.VARYING}


def _parts_of(model: Model, expressions: Iterable[Expression], depth: int) -> set[Part]:
    parts = [seed_parts(model, each.node, each.frame, depth - 1) for each in expressions]
    return set().union(*parts) or {Part.VARYING}


def _variable_parts(model: Model, name: ast.Name, frame: Frame, depth: int) -> set[Part]:
    binder = frame.scope.binder(name.id)
    if binder is None:
        return {Part.VARYING}
    bindings, home = binder.bindings[name.id], model.frame_of(binder, frame)
    if any(each.scope is not binder for each in bindings):
        return {Part.VARYING}  # Another function sets it, through `global` or `nonlocal`.
    found: set[Part] = set()
    for binding in reaching(bindings, start_of(name)) if binder is frame.scope else bindings:
        if isinstance(binding.value, ast.expr):
            found |= seed_parts(model, binding.value, home, depth - 1)
        elif binding.value is None and home.call:
            found |= _parts_of(model, model.passed(home, name.id), depth)
        elif binding.value is None:
            found |= _passed_parts(model, binder, name.id, depth)
        else:
            found.update(*(_value_parts(model, value, depth) for value in model.bound(binding, home)))
    return found or {Part.VARYING}


def _passed_parts(model: Model, function: Scope, name: str, depth: int) -> set[Part]:
    """For the parameter of a function around the one that seeds."""
    frames = [each for each in contexts(model, function) if each.call]
    if not frames:
        return {Part.OPEN}
    return _parts_of(model, [given for each in frames for given in model.passed(each, name)], depth)


def _value_parts(model: Model, value: Value, depth: int) -> set[Part]:
    match value:
        case Parameter(ast.Lambda()):
            return {Part.WORKER}
        case Parameter():
            return {Part.OPEN}
        case Member(owner, "id") if made_by(owner) in knowledge.WORKER_INFO:
            return {Part.WORKER}
        case Member(owner, "num_workers") if made_by(owner) in knowledge.WORKER_INFO:
            return {Part.FIXED}
        case Expression(ast.BinOp() as node, frame):
            return seed_parts(model, node, frame, depth - 1)
        case Expression(node) if node is WORKER_ID:
            return {Part.WORKER}
        case Call(node=ast.Call(args=[inner])) if value.name in knowledge.KEEPS_NUMBER:
            return seed_parts(model, inner, value.frame, depth - 1)
        case Call(callee=Member(owner, "get")) if _holds_settings(source_of(owner)):
            return {Part.FIXED}
        case Call() if value.name in knowledge.FIXED_FOR_A_RUN:
            return {Part.FIXED}
        case Member() if name_of(value) in knowledge.RANK_ATTRIBUTES:
            return {Part.FIXED}
        case Member() if name_of(value) not in knowledge.PROGRESS and _holds_settings(source_of(value)):
            return {Part.FIXED}
    if constant_of(value) is None:
        return {Part.NONE}
    return {Part.FIXED if isinstance(constant_of(value), int) else Part.VARYING}


def _holds_settings(source: Value) -> bool:
    """Whether what is read from this may be a setting: it is handed in, or parsed from a command line or a file."""
    if source is UNKNOWN or isinstance(source, (Instance, Function)):
        return False
    return isinstance(source, Parameter) or made_by(source) in knowledge.READS_SETTINGS


@remembered
def _is_changed_later(model: Model, name: str, near: Scope) -> bool:
    """Whether nearby code sets an attribute or a key of this name again and again, as it would an epoch."""
    if not name.isidentifier():
        return False
    for module in model.project.modules_mentioning(name, near, rf"""{re.escape(name)}(["']\])?\s*[-+*]?=[^=]"""):
        for scope in module.scopes:
            for store in scope.stores:
                key = constant(store.slice) if isinstance(store, ast.Subscript) else last_word(store)
                if key == name and _can_recur(model, store, scope):
                    return True
    return False


def _can_recur(model: Model, store: ast.expr, scope: Scope) -> bool:
    """In a loop, in a function that a loop calls, or in a method other than a constructor."""
    if scope.loops_around(store):
        return True
    for frame in contexts(model, scope) if scope.is_function and scope.name not in CONSTRUCTORS else ():
        if any(call.frame.scope.loops_around(call.written) for call in frame.chain):
            return True
    if scope.is_method and scope.parent:
        return all(frame.scope is not scope for frame in model.construction(Instance(scope.parent)))
    return False
