"""The calls that make a loader, as the model resolves them, and what else reaches them."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loadaudit.rules.loading.loaders import loaders_at
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.usage import users
from loadaudit.rules.model.values import Call, Expression
from loadaudit.rules.syntax.scope import Scope, constant, end_of, last_word
from loadaudit.rules.tuning.program import Line, Program, Spot

_REPEATING = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_COUNTING = {"range", "trange", "count"}


class Link(NamedTuple):
    """One call on the way from the script to the loader's constructor."""

    scope: Scope
    call: Call
    callee: Scope | None
    """The helper that it runs. None for the constructor."""

    @property
    def node(self) -> ast.Call:
        return self.call.node


def links_of(program: Program, made: Sequence[Line]) -> list[Link]:
    """Innermost first, as far as each line has exactly one call that the model shows to be the one."""
    links: list[Link] = []
    for line in made:
        scope = program.scope_of(line)
        found = _links_at(program, scope, line.line, links[-1].scope if links else None) if scope else []
        if len(found) != 1:
            break
        links += found
    return links


def _links_at(program: Program, scope: Scope, line: int, callee: Scope | None) -> list[Link]:
    model, frame = program.model, program.model.frame(scope)
    found = {}
    for node in (each for each in scope.calls if _is_call_on(each, line)):
        if callee is None:
            calls = [loader.call for loader in loaders_at(model, node, frame)]
        else:
            calls = [call for call in model.calls(node, frame) if callee in _scopes_run_by(program, call)]
        if calls:
            found[node] = Link(scope, calls[0], callee)
    return list(found.values())


def as_called(program: Program, links: Sequence[Link], given: Expression) -> Expression:
    """An expression in the scope of the first link, with its parameters bound by the links after it."""
    model = program.model
    frame = model.frame(links[-1].scope)
    for link in reversed(links[1:]):
        frame = next((each for each in model.callees(link.node, frame) if each.scope is link.callee), frame)
    return given._replace(frame=frame) if given.frame.scope is frame.scope else given


def _scopes_run_by(program: Program, call: Call) -> list[Scope]:
    return [frame.scope for frame in program.model.frames_of(call)]


def repeats_for_others(scope: Scope, line: int, call: ast.Call | None) -> bool:
    """Whether the line runs for each item of something. A loop that only counts is taken for one of epochs."""
    for node in [call] if call else [each for each in scope.calls if _is_call_on(each, line)]:
        if scope.enclosing(node, *_REPEATING):
            return True
    for loop in (each for each in scope.loops if isinstance(each, ast.For)):
        words = {last_word(each.func) for each in ast.walk(loop.iter) if isinstance(each, ast.Call)}
        if end_of(loop.iter)[0] < line <= end_of(loop)[0] and words.isdisjoint(_COUNTING):
            return True
    return False


def _is_call_on(node: ast.AST, line: int) -> bool:
    """Python gives a call the line on which it starts, or that of its method's name."""
    return isinstance(node, ast.Call) and line in (node.lineno, end_of(node.func)[0])


def uses_of(program: Program, function: Scope) -> Iterator[Spot]:
    """Where the project, other scripts included, names the function, or for a constructor its class."""
    model = program.model
    named = function.parent if function.name in CONSTRUCTORS and function.parent else function
    places = [Spot(scope, node) for scope, words in users(model, named) for node in _spelled(scope, words)]
    for spot in dict.fromkeys([*places, *program.mentions(named.name)]):
        if program.may_name(spot, named):
            yield spot


def _spelled(scope: Scope, words: set[str]) -> list[ast.expr]:
    return [each for each in scope.find(ast.Name, ast.Attribute) if last_word(each) in words]


def scripts_that_share(program: Program, scope: Scope, line: int, ran: Sequence[str]) -> Iterator[str]:
    """The files outside this run that import the module which runs the line, or use the class whose method does."""
    if scope.owner:
        yield from (each.source.path for each, _ in users(program.model, scope.owner) if each.source.path not in ran)
    elif not scope.parent and not is_guarded(scope, line):
        name = os.path.basename(scope.source.path).removesuffix(".py")
        pattern = rf"(?m)^\s*(from|import)\s[^\n#]*\b{re.escape(name)}\b"
        yield from (each for each in program.model.project.paths_mentioning(name, scope, pattern) if each not in ran)


def is_guarded(module: Scope, line: int) -> bool:
    """Whether the line runs only in the main script, and not where a worker imports that."""
    for branch in module.find(ast.If):
        is_test = any(constant(each) == "__main__" for each in ast.walk(branch.test))
        if is_test and branch.lineno <= line <= end_of(branch)[0]:
            return True
    return False
