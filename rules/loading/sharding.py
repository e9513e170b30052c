"""Whether every worker of a stream yields the same samples."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from loadaudit.rules import knowledge
from loadaudit.rules.loading.datasets import fetching
from loadaudit.rules.loading.delegates import may_delegate_sharding
from loadaudit.rules.loading.loaders import Loader
from loadaudit.rules.loading.worker_ids import can_split
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.containers import is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import entered_by, iterated, iterated_by, reach
from loadaudit.rules.model.usage import instances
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
from loadaudit.rules.syntax.scope import Scope, is_endless, last_word, operands, receiver_of, walk


def is_own_stream(model: Model, cls: Scope) -> bool:
    """An `IterableDataset` all of whose code is in sight."""
    known = knowledge.ITERABLE_DATASETS | knowledge.BARE_DATASETS | knowledge.PLAIN_BASES
    return model.inherits(cls, knowledge.ITERABLE_DATASETS) and all(base in known for base in model.library_bases(cls))


def repeats_in_each_worker(model: Model, dataset: Instance) -> bool:
    fetch = fetching(model, dataset)
    calls = (call for frame in fetch.frames for node in frame.scope.calls for call in model.calls(node, frame))
    if not fetch.frames or not fetch.is_whole:
        return False
    if any(_may_tell_workers_apart(model, call, fetch.frames) for call in calls):
        return False
    sources = (value for frame in fetch.frames for value in model.each(iterated(model, frame), frame))
    if any(_may_shard_itself(model, each, fetch.frames) for each in sources):
        return False
    return not _is_random(model, fetch.frames) and not may_delegate_sharding(model, fetch.frames)


def _may_tell_workers_apart(model: Model, call: Call, fetch: list[Frame]) -> bool:
    if call.name in knowledge.WORKER_INFO:
        return can_split(model, call, fetch)
    callee, takes_nothing = call.callee, not operands(call.node)
    if isinstance(callee, Member):
        is_out_of_sight = isinstance(callee.owner, Instance)
        is_shared = made_by(source_of(callee)) in knowledge.TELLS_WORKERS_APART
        return (
            is_out_of_sight
            or is_shared
            or call.name in knowledge.TELLS_WORKERS_APART
            or (call.name in knowledge.GETS and takes_nothing)
        )
    return isinstance(callee, str) and knowledge.may_tell_workers_apart(callee, takes_nothing)


def _may_shard_itself(model: Model, value: Value, fetch: list[Frame], depth: int = 6) -> bool:
    """Whether something that is iterated over comes from code that is not in sight."""
    source = source_of(value)
    inner: Sequence[Value] = ()
    match source:
        case _ if source is UNKNOWN or not depth:
            return True
        case Parameter(Scope() as function, name):
            inner = origins(model, [value])
            if inner == [value]:
                return _is_declared_stream(model, function, name) or _stands_for_stream(model, value, fetch)
        case Instance(cls) if source is value:
            is_plain = is_own_stream(model, cls) or all(
                each in knowledge.PLAIN_BASES for each in model.library_bases(cls)
            )
            return not is_plain or not any(frame.receiver == source for frame in fetch)
        case Call() if source.name in knowledge.ITERATOR_TOOLS:
            inner = model.each(iterated_by(source), source.frame)
        case Call(Member(owner)) if knowledge.is_plain_data(source.name):
            inner = [owner]
        case Call(callee) if not (is_container(source) or isinstance(callee, Function)):
            is_library_stream = name_of(source_of(callee)) in knowledge.STREAMING_PACKAGES
            return is_library_stream or not (knowledge.is_plain_data(source.name) or _reads_one_item(source, fetch))
    return any(_may_shard_itself(model, each, fetch, depth - 1) for each in inner)


def _reads_one_item(call: Call, fetch: list[Frame]) -> bool:
    """A reader that is called for each of a list of files reads what it is told to."""
    steps = (call, *call.frame.chain)
    return any(
        each.frame in fetch and isinstance(loop, ast.For)
        for each in steps
        for loop in each.frame.scope.loops_around(each.written)
    )


def _is_declared_stream(model: Model, function: Scope, name: str) -> bool:
    taken = (each.annotation for each in ast.walk(function.node) if isinstance(each, ast.arg) and each.arg == name)
    declared = [each.value if isinstance(each, ast.Subscript) else each for each in taken if each][:1]
    streams = knowledge.DATASETS | knowledge.STREAMING_PACKAGES | knowledge.ITERABLES
    return any(model.inherits(kind, streams) for kind in model.each(declared, model.frame(function.module)))


def _stands_for_stream(model: Model, value: Value, fetch: list[Frame]) -> bool:
    """Whether the field that holds it is a stage's input: elsewhere it is given a dataset, or is treated as one."""
    owners = dict.fromkeys(frame.receiver for frame in fetch if isinstance(frame.receiver, Instance))
    fields = [(each, name) for each in owners for name, held in model.held(each).items() if value in held]
    for owner, name in fields:
        given = (each for other in instances(model, owner.cls) for each in model.member(other, name))
        calls = (node for method in model.methods(owner.cls) for node in method.calls)
        asked = (last_word(node.func) for node in calls if last_word(receiver_of(node) or node) == name)
        if any(isinstance(each, Instance) for each in given) or not knowledge.STREAM_METHODS.words.isdisjoint(asked):
            return True
    return False


def _is_random(model: Model, fetch: list[Frame]) -> bool:
    """Whether it only draws samples, so that no epoch holds each of them once."""
    if not any(model.calls_in(frame, knowledge.DRAWS) for frame in fetch):
        return False
    if any(is_endless(loop) and not _can_end(loop, frame.scope) for frame in fetch for loop in frame.scope.loops):
        return True
    return all(_only_counts(model, each) for frame in fetch for each in model.each(_yielded_over(frame.scope), frame))


def _yielded_over(scope: Scope) -> Iterator[ast.expr]:
    for pause in scope.yields:
        yield from (loop.iter for loop in scope.loops_around(pause) if not isinstance(loop, ast.While))
        yield from [pause.value] if isinstance(pause, ast.YieldFrom) else ()
    yield from scope.returns if scope.name == "__iter__" else ()


def _only_counts(model: Model, value: Value) -> bool:
    """The project's own objects and generators pass here: their loops are judged in their own frames."""
    match value:
        case Expression(ast.GeneratorExp(generators=[first, *_]), frame):
            return all(_only_counts(model, each) for each in model.values(first.iter, frame))
        case Call() if value.name in knowledge.COUNTERS:
            return not any(made_by(each) == "len" for each in model.each(value.node.args, value.frame))
        case Call(callee):
            return isinstance(callee, Function) or (
                value.name in knowledge.DRAWS and value.name not in knowledge.PERMUTES
            )
    return isinstance(value, Instance)


def _can_end(loop: ast.AST, scope: Scope) -> bool:
    breaks = (each for each in walk(loop) if isinstance(each, ast.Break))
    return any(isinstance(each, ast.Return) for each in walk(loop)) or any(
        scope.loops_around(each)[0] is loop for each in breaks
    )


def may_shard_at_start(model: Model, loader: Loader) -> bool:
    """Whether the `worker_init_fn` can give each worker its share."""
    given = [each for each in origins(model, loader.values("worker_init_fn")) if constant_of(each) is not None]
    handed = entered_by(model, loader.base.node, loader.base.frame) if given else []
    started = [
        each for each in handed if each.call and each.call.handover and each.call.handover.keyword == "worker_init_fn"
    ]
    scopes = [each.scope for each in reach(model, started).frames]
    return len(started) < len(given) or any(
        each.stores or each.outer_names or each.mentions("dataset") for each in scopes
    )
