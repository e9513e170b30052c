"""Generators and seeds: what is drawn from, what is seeded again, and what a seed is made of."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.copies import Copy, Original
from loadaudit.rules.loading.loaders import Loader, as_loader
from loadaudit.rules.loading.roles import handovers
from loadaudit.rules.model.callers import contexts
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import WORKER_ID
from loadaudit.rules.model.usage import FAR_HOPS
from loadaudit.rules.model.values import Call, Expression, Frame, Member, Parameter, Value, constant_of, made_by
from loadaudit.rules.syntax.scope import last_word

CONSTANT, WORKER, OPEN, VARYING = "a constant", "the worker's id", "what a caller passes", "anything else"


def draws(copy: Copy) -> bool:
    return getattr(copy.parent, "attr", "") not in knowledge.READS_GENERATOR_STATE.words


def is_seeded_again(generator: Original, copies: list[Copy]) -> bool:
    """Whether it gets a new state after the dataset is built, in a worker or before each epoch."""
    words, fields = knowledge.RESEEDS.words, copies[0].fields
    if any(getattr(each.parent, "attr", "") in words for each in copies):
        return True
    for scope in generator.later_scopes(copies[0].dataset, fields):
        methods = scope.find(ast.Attribute) if scope.mentions(*fields) and scope.mentions(*words) else []
        seeded = [each.value for each in methods if each.attr in words]
        aliases = {last_word(target) for target, value in scope.assignments if last_word(value) in fields}
        if any(last_word(each) in fields | aliases for each in seeded):
            return True
    return False


def worker_seeds(model: Model, seeding: Call) -> Iterator[tuple[set[str], Loader]]:
    """Each loader whose `worker_init_fn` runs the call, with what the seed is then made of."""
    scope = seeding.frame.scope
    if not seeding.node.args or VARYING in seed_parts(model, seeding.node.args[0], seeding.frame):
        return
    for frame in contexts(model, scope, FAR_HOPS):
        for handover in handovers(model, frame, seeding.node):
            if handover.to and handover.keyword == "worker_init_fn" and (loader := as_loader(model, handover.to)):
                yield seed_parts(model, seeding.node.args[0], frame), loader


def seed_parts(model: Model, seed: ast.expr, frame: Frame, depth: int = 8) -> set[str]:
    values = model.values(seed, frame)
    return _parts(model, values[0], depth) if len(values) == 1 and depth else {VARYING}


def _parts(model: Model, value: Value, depth: int) -> set[str]:
    match value:
        case Expression(node) if node is WORKER_ID:
            return {WORKER}
        case Parameter(ast.Lambda()):
            return {WORKER}
        case Parameter():
            return {OPEN}
        case Member(owner, "id") if made_by(owner) in knowledge.WORKER_INFO:
            return {WORKER}
        case Expression(ast.BinOp(left, _, right), frame):
            return seed_parts(model, left, frame, depth - 1) | seed_parts(model, right, frame, depth - 1)
        case Call(node=ast.Call(args=[inner])) if value.name in knowledge.KEEPS_NUMBER:
            return seed_parts(model, inner, value.frame, depth - 1)
    return {CONSTANT if isinstance(constant_of(value), int) else VARYING}
