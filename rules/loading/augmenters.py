"""Augmenters of libraries that keep a generator of their own, which torch does not seed in its workers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.syntax.scope import Scope, operands, walk


def unseeded_augmenters(model: Model, module: Scope) -> Iterator[tuple[ast.Call, Scope]]:
    """The outermost calls that build a random one, unless some function nearby seeds the library."""
    if model.gated and knowledge.AUGMENTING_PACKAGE not in module.source.text:
        return
    for scope in module.scopes:
        frame = model.frame(scope)
        built = model.calls_in(frame, knowledge.AUGMENTERS)
        inner = {node for call in built for node in walk(*operands(call.node))}
        for call in (each for each in built if each.node not in inner):
            parts = model.calls_in(frame, knowledge.AUGMENTERS, walk(call.node))
            is_random = any(each.name not in knowledge.STEADY_AUGMENTERS for each in parts)
            if is_random and not _is_seeded(model, module):
                yield call.node, scope


def _is_seeded(model: Model, module: Scope) -> bool:
    nearby = model.project.modules_mentioning(knowledge.AUGMENTING_PACKAGE, module, "seed")
    calls = (call for each in nearby for call in calls_to(model, each, knowledge.SEEDS_AUGMENTERS))
    return any(call.frame.scope.is_function for call in calls)
