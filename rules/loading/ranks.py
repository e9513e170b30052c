"""What differs from rank to rank, and the training loops of data-parallel models."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.datasets import fetching
from loadaudit.rules.loading.epochs import Pass, trains
from loadaudit.rules.loading.samplers import option
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import calls_under, reach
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
)
from loadaudit.rules.syntax.scope import Scope, last_word, operands, walk

_MAX_DEPTH = 6


def is_rank(model: Model, value: Value) -> bool:
    if isinstance(value, Call) and value.name in knowledge.ENVIRONMENT_LOOKUPS:
        return any(constant_of(each) in knowledge.RANK_VARIABLES for each in model.given(value, "key", 0))
    return made_by(value) in knowledge.RANKS or name_of(value) in knowledge.RANK_ATTRIBUTES


def terms_of(model: Model, node: ast.expr, frame: Frame, depth: int = _MAX_DEPTH) -> Iterator[Value]:
    """What a number is added or multiplied from. A variable of the environment is given by its name."""
    if isinstance(node, ast.Subscript) and "os.environ" in model.values(node.value, frame):
        yield from model.strings(node.slice, frame)
    for value in origins(model, model.values(node, frame)) if depth else ():
        yield value
        match value:
            case Expression(ast.BinOp(left, ast.Add() | ast.Mult(), right), home):
                yield from (each for part in (left, right) for each in terms_of(model, part, home, depth - 1))
            case Call(node=ast.Call(args=[inner]), frame=home) if value.name in knowledge.KEEPS_NUMBER:
                yield from terms_of(model, inner, home, depth - 1)


def varies_by_rank(model: Model, sampler: Call) -> bool:
    """Whether the seed is made from the rank: the library's, or whatever the sampler is told is its rank."""
    terms = [each for given in option(model, sampler, "seed") for each in terms_of(model, given.node, given.frame)]
    told = [each for each in model.evaluated(option(model, sampler, "rank")) if each is not UNKNOWN]
    written = [
        each
        for given in option(model, sampler, "seed")
        for each in walk(given.node)
        if isinstance(each, (ast.Name, ast.Attribute))
    ]
    is_told = any(each in told and constant_of(each) is ... for each in [*terms, *model.each(written, sampler.frame)])
    return is_told or any(each in knowledge.RANK_VARIABLES or is_rank(model, each) for each in terms)


def trains_in_parallel(model: Model, each: Pass) -> bool:
    """Whether the pass's loop trains a data-parallel model on every batch, whole."""
    loop = each.frame.scope.enclosing(each.node, ast.For)
    if loop is None or not trains(model, each):
        return False
    nodes = list(walk(*loop.body))
    calls = calls_under(model, nodes, each.frame)
    may_take_share = any(isinstance(node, (ast.Continue, ast.Slice)) for node in nodes) or any(
        call.name in knowledge.SPLITS_BATCH for call in calls
    )
    steps = [call.node for call in calls if call.frame is each.frame and call.name in knowledge.LEARNS]
    is_conditional = any(
        test.lineno > loop.lineno
        for node in steps[-1:]
        for test, _ in each.frame.scope.conditions(node)
        if last_word(node.func) == "backward"
    )
    callees = origins(model, [call.callee for call in calls if not isinstance(call.callee, Member)])
    return (
        not may_take_share
        and not is_conditional
        and any(made_by(callee) in knowledge.DATA_PARALLEL for callee in callees)
    )


def is_same_on_every_rank(model: Model, dataset: Value) -> bool:
    """Whether the code shows a map-style dataset that neither is built from the rank nor draws its samples."""
    made = dataset.call if isinstance(dataset, Instance) else dataset
    if not isinstance(made, Call) or not all(
        _is_fixed(model, each, made.frame, _MAX_DEPTH) for each in operands(made.node)
    ):
        return False
    if not isinstance(dataset, Instance):
        return made.name in knowledge.WHOLE_DATASETS
    getter = model.method(dataset.cls, "__getitem__")
    known = knowledge.BARE_DATASETS | knowledge.PLAIN_BASES | knowledge.WHOLE_DATASETS
    if (
        getter is None
        or not getter.reads.intersection(getter.parameters[1:])
        or not all(each in known for each in model.library_bases(dataset.cls))
    ):
        return False
    built = reach(model, model.construction(dataset)).frames
    calls = (
        call
        for frame in [*built, *fetching(model, dataset).frames]
        for node in frame.scope.calls
        for call in model.calls(node, frame)
    )
    is_drawn = any(model.calls_in(frame, knowledge.DRAWS) for frame in built)
    return not is_drawn and not any(call.name in knowledge.RANKS | knowledge.ENVIRONMENT_LOOKUPS for call in calls)


def _is_fixed(model: Model, node: ast.expr, frame: Frame, depth: int) -> bool:
    """Whether an argument is made of constants and library objects alone."""
    for value in model.values(node, frame):
        made = value.call if isinstance(value, Instance) else value
        if (
            isinstance(made, Call)
            and depth
            and not is_rank(model, made)
            and made.name not in knowledge.DRAWS
            and not isinstance(made.callee, (Member, Parameter, Function))
        ):
            parts, home = operands(made.node), made.frame
        elif isinstance(value, Expression) and depth:
            parts, home = [each for each in ast.iter_child_nodes(value.node) if isinstance(each, ast.expr)], value.frame
        elif isinstance(value, (str, Function, Scope)):
            continue
        else:
            return False
        if not all(_is_fixed(model, each, home, depth - 1) for each in parts):
            return False
    return True
