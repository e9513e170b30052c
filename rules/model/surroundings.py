"""Sideways: where a value that is made in one scope can travel."""

from __future__ import annotations

import ast

from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import direct_callers
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import MAX_FRAMES, reach
from loadaudit.rules.model.usage import FAR_HOPS, MAX_CONTEXTS, MAX_HOPS, family, method_frames, objects_in
from loadaudit.rules.model.values import Frame, Instance
from loadaudit.rules.syntax.scope import Scope, last_word, operands


@remembered
def surroundings(model: Model, scope: Scope) -> list[Frame]:
    """The frames that a value made in the scope can travel to: by return, by a field, by a global, as an argument."""
    homes = [scope]
    level = [scope]
    for _ in range(MAX_HOPS):
        givers = [each for each in level if each.returns or each.yields or each.name in CONSTRUCTORS]
        above = (frame.call.frame.scope for each in givers for frame in direct_callers(model, each) if frame.call)
        level = [each for each in dict.fromkeys(above) if each not in homes][:MAX_CONTEXTS]
        homes += level
    starts = [model.frame(inner) for home in homes for inner in (home.scopes if home.is_function else [home])]
    for home in homes:
        built = (
            each
            for each in objects_in(model, home)
            if each.call and (operands(each.call.node) or each.cls is scope.owner)
        )
        starts += [frame for owner in built for frame in method_frames(model, owner)]
        starts += _sharing_fields(model, home)
        shared = home.outer_names if home.parent else home.bindings
        starts += [
            model.frame(each) for each in home.module.scopes_mentioning(shared) if not each.reads.isdisjoint(shared)
        ]
    return reach(model, list(dict.fromkeys(starts))[:MAX_FRAMES], FAR_HOPS).frames


def _sharing_fields(model: Model, method: Scope) -> list[Frame]:
    """The frames of the methods that use what this one stores in its object."""
    cls, fields = method.owner, {last_word(each) or last_word(each.value) for each in method.stores}
    if cls is None or not fields:
        return []
    candidates = [(each, cls) for each in model.methods(cls)]
    for subclass in family(model, cls)[1:]:
        candidates += [(each, subclass) for each in model.methods(subclass) if each.parent not in model.ancestors(cls)]
    for each, _ in candidates:
        copied = (target for target, value in each.assignments if last_word(value) in fields)
        fields |= {last_word(target) for target in copied if isinstance(target, ast.Attribute)}
        fields |= {each.name} if fields.intersection(map(last_word, each.returns)) else set()
    sharing = ((each, owner) for each, owner in candidates if each.receiver and not fields.isdisjoint(each.attributes))
    return [model.frame(each, Instance(owner)) for each, owner in sharing]
