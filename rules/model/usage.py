"""Who mentions a definition, which classes derive from one, and where its objects are built."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Frame, Instance
from loadaudit.rules.syntax.scope import Scope, last_word

MAX_HOPS = 3
FAR_HOPS = 5
"""For the few functions that are already known to seed, to fill a queue or to swallow an error."""
MAX_USERS = 40
MAX_CONTEXTS = 16
MAX_MAKERS = 6


@remembered
def users(model: Model, definition: Scope) -> list[tuple[Scope, set[str]]]:
    """The scopes that may refer to a function or class, nearest first, each with its names for it."""
    outer, word = definition.parent, definition.name
    if outer is None:
        return []
    if outer.is_function:
        homes: Iterable[Scope] = [outer]
    elif outer.is_class:
        # A method's name says little, so its class is what other files must mention.
        homes = model.project.modules_mentioning(outer.name, definition, rf"\.{re.escape(word)}\b")
    else:
        stem = re.escape(word)
        homes = model.project.modules_mentioning(word, definition, rf"{stem}(?<!def {stem})(?<!class {stem})\b")
    found = []
    for home in homes:
        words = {word, *home.aliases.get(word, ())}
        found += [(each, words) for each in home.scopes_mentioning(words)]
    return found[:MAX_USERS]


@remembered
def family(model: Model, cls: Scope) -> list[Scope]:
    """The class, and the project's subclasses of it."""
    found = [cls]
    for known in found:
        for scope, words in users(model, known):
            for child in scope.children:
                bases = (node for base in getattr(child.node, "bases", ()) for node in ast.walk(base))
                is_named = any(isinstance(node, ast.expr) and last_word(node) in words for node in bases)
                if is_named and child not in found and known in model.ancestors(child) and len(found) < MAX_CONTEXTS:
                    found.append(child)
    return found


def relatives(model: Model, cls: Scope) -> list[Scope]:
    """Every class whose methods can run on one object with those of this class."""
    return list(dict.fromkeys(base for heir in family(model, cls) for base in model.own_ancestors(heir)))


@remembered
def instances(model: Model, cls: Scope) -> list[Instance]:
    """The objects of the class, or of a subclass, that the project builds."""
    found: list[Instance] = []
    for member in family(model, cls):
        own = [(method, {method.receiver}) for method in member.children if method.receiver in method.reads]
        for scope, words in [*users(model, member), *own]:
            named = (node for node in scope.calls if last_word(node.func) in words)
            calls = (call for node in named for call in model.calls(node, model.frame(scope)))
            found += [Instance(member, call) for call in calls if call.callee is member]
    return found[:MAX_CONTEXTS]


@remembered
def objects_in(model: Model, scope: Scope) -> list[Instance]:
    """The objects that a scope builds, and the one that it is a method of."""
    frame = model.frame(scope)
    built = [each for node in scope.calls for each in model.values(node, frame) if isinstance(each, Instance)]
    return list(dict.fromkeys([*([Instance(scope.owner)] if scope.owner else []), *built]))[:MAX_CONTEXTS]


def method_frames(model: Model, owner: Instance) -> list[Frame]:
    built = model.construction(owner)
    others = (each for each in model.methods(owner.cls) if each.name not in CONSTRUCTORS)
    return [*built, *(model.frame(each, owner if each.receiver else None) for each in others)]
