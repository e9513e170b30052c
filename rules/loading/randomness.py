"""Generator objects: what is drawn from, and what is seeded again."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.loading.copies import Copy, Original
from loadaudit.rules.syntax.scope import last_word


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
