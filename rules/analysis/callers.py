"""The reverse direction: who calls a function, and what they pass to it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.symbols import Parameter, Symbol, argument

Call = tuple[ast.Call, Scope]


def neighbours(names: Names, function: Scope, spelled: str, also: tuple[str, ...]) -> Iterator[Scope]:
    """The scopes that could refer to `function` as `spelled`. Other files must hold one of the words in `also`."""
    outer = function.parent
    if outer is None:
        return
    if outer.is_function:
        yield from outer.users.get(spelled, ())
        return
    # A method's name says little, so its class is what other files must mention.
    word = outer.name if outer.is_class else function.name
    patterns = ["|".join(map(re.escape, also))] if also else []
    if not outer.is_class:
        patterns.append(rf"{word}(?<!def {word})\b(?:[,)\r\n]| as )|\.{word}\b|import \*")
    elif not function.name.startswith("__"):
        patterns.append(rf"\.{function.name}\b")
    for module in names.project.modules_mentioning(word, function, *patterns):
        yield from module.users.get(spelled, ())


def callers(names: Names, function: Scope, also: tuple[str, ...] = ()) -> Iterator[Call]:
    word = function.parent.name if function.name == "__init__" and function.parent else function.name
    for scope in neighbours(names, function, word, also):
        if word in scope.called:
            for call in scope.calls:
                if scope.spelled(call.func) == word and function in names.functions(call.func, scope):
                    yield call, scope


def passed_to(names: Names, function: Scope, *words: str) -> Iterator[tuple[ast.Call, Scope, str | None]]:
    """The calls that take `function` as an argument, in files that hold one of `words`, with the keyword used."""
    own = function.parent.name if function.name == "__call__" and function.parent else function.name
    for scope in neighbours(names, function, own, words):
        for call in scope.calls:
            for keyword, value in [*((None, given) for given in call.args), *((k.arg, k.value) for k in call.keywords)]:
                if _may_name(value, own, scope) and function in names.functions(value, scope):
                    yield call, scope, keyword


def _may_name(value: ast.expr, word: str, scope: Scope) -> bool:
    """Spares resolving, and so reading other files for, every argument of every call."""
    written = [value]
    if isinstance(value, ast.Name):
        written += [each.value for each in scope.bindings.get(value.id, ()) if isinstance(each.value, ast.expr)]
    parts = (part for each in written for part in ast.walk(each) if isinstance(part, (ast.Name, ast.Attribute)))
    return any(scope.spelled(part) == word for part in parts)


def given(parameter: Parameter, call: ast.Call) -> ast.expr | None:
    """What the call passes for the parameter."""
    function = parameter.function
    positional = function.parameters[1:] if function.receiver else function.parameters
    return argument(call, parameter.name, positional.index(parameter.name) if parameter.name in positional else None)


def default(parameter: Parameter) -> ast.expr | None:
    taken: ast.arguments = parameter.function.node.args  # type: ignore[union-attr]
    defaults: dict[str, ast.expr | None] = dict(
        zip(parameter.function.parameters[::-1], taken.defaults[::-1], strict=False)
    )
    defaults |= {name.arg: value for name, value in zip(taken.kwonlyargs, taken.kw_defaults, strict=True)}
    return defaults.get(parameter.name)


def arguments(names: Names, parameter: Parameter, also: tuple[str, ...] = (), hops: int = 2) -> list[Symbol]:
    """Everything that the project passes for the parameter, and its default."""
    function = parameter.function
    key = ("arguments", parameter, also, hops)
    if key not in names.project.memo:
        passed = [(given(parameter, call), scope) for call, scope in callers(names, function, also)]
        found: list[Symbol] = []
        for value, scope in [*passed, (default(parameter), function.parent or function)]:
            for symbol in names.resolve(value, scope) if value else ():
                found += (
                    arguments(names, symbol, also, hops - 1) if isinstance(symbol, Parameter) and hops > 1 else [symbol]
                )
        names.project.memo[key] = found
    return list(names.project.memo[key])


def reached_from(names: Names, start: Scope, cls: Scope | None = None, limit: int = 40) -> list[Scope]:
    """`start` and the project's functions that it runs, with `self` taken to be an instance of `cls`."""
    found = [start]
    for function in found:
        callees = list(function.children)
        for call in function.calls:
            callees += names.functions(call.func, function)
        if cls:
            members = (symbol for name in sorted(function.attributes) for symbol in names.member(cls, name))
            callees += [symbol for symbol in members if isinstance(symbol, Scope) and symbol.is_function]
        found += [callee for callee in dict.fromkeys(callees) if callee not in found][: limit - len(found)]
    return found
