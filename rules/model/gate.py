"""The gate: which calls of a file are worth resolving for a question.

It has no words of its own. It takes them from the entries of the table of knowledge that the question names, and adds
every word that the file could have made an alias of one. A model that is not gated resolves every call instead, and a
test demands the same findings from both.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.knowledge import Names
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Function, made_by
from loadaudit.rules.syntax.scope import Binding, Scope, last_word, receiver_of, root_of, start_of

_MAX_HELPERS = 3

Written = tuple[ast.Call, Scope]


def calls_to(model: Model, module: Scope, names: Names, subclasses: bool = False) -> list[Call]:
    """The file's calls to these library names and, if asked, to the project's subclasses of them."""
    named = (
        call for node, scope in _named(model, module, names.words) for call in model.calls(node, model.frame(scope))
    )
    found = [call for call in named if call.name in names or (subclasses and model.inherits(call.callee, names))]
    for callee, calls in _renamed_calls(model, module).items() if model.gated else ():
        if callee in names or (subclasses and isinstance(callee, Scope) and model.inherits(callee, names)):
            found += calls
    return sorted(dict.fromkeys(found), key=lambda call: start_of(call.node))


def calls_giving(model: Model, module: Scope, names: Names) -> list[Written]:
    """The calls to these library names, and the calls of helpers whose result is kept and may come from one."""
    found = [(call.node, call.frame.scope) for call in calls_to(model, module, names)]
    return list(dict.fromkeys(found + [each for each in _kept_results(model, module) if _gives(model, *each, names)]))


@remembered
def _kept_results(model: Model, module: Scope) -> list[Written]:
    """The calls of the project's functions whose result goes into a field, also by way of a container or a variable."""
    bindings = (each for cls in module.scopes for bindings in cls.fields.values() for each in bindings)
    written = dict.fromkeys(
        (node, each.scope) for each in bindings for node in _calls_behind(each.value, each.scope, 2)
    )
    return [each for each in written if _may_be_helper(model, *each)]


def _calls_behind(value: object, scope: Scope, depth: int) -> Iterator[ast.Call]:
    inner: Iterable[object] = ()
    match value:
        case ast.Call():
            yield value
        case ast.Name(id=name) if depth:
            inner, depth = [each.value for each in scope.bindings.get(name, ())], depth - 1
        case ast.List(elts=inner) | ast.Tuple(elts=inner) | ast.Dict(values=inner) | ast.BoolOp(values=inner):
            pass
        case ast.ListComp(elt=item) | ast.DictComp(value=item) | ast.Subscript(value=item):
            inner = [item]
        case ast.IfExp():
            inner = [value.body, value.orelse]
    for each in inner:
        yield from _calls_behind(each, scope, depth)


def _may_be_helper(model: Model, node: ast.Call, scope: Scope) -> bool:
    on = receiver_of(node)
    if model.gated and on is not None and not (isinstance(on, ast.Name) and scope.binder(on.id)):
        return False
    callees = (call.callee for call in model.calls(node, model.frame(scope)))
    return any(isinstance(each, Function) and each.scope.returns for each in callees)


def _gives(model: Model, node: ast.Call, scope: Scope, names: Names) -> bool:
    return any(made_by(each) in names for each in model.values(node, model.frame(scope)))


def may_be_ours(model: Model, named: ast.expr, scope: Scope) -> bool:
    """Whether a name, or a chain of attributes, may stand for the project's own definition or for an alias."""
    root = root_of(named)
    if not model.gated or not isinstance(root, ast.Name):
        return not model.gated
    binder = scope.binder(root.id)
    if binder is None:
        return root is named and bool(scope.module.star_imports)
    first = binder.bindings[root.id][0]
    if isinstance(first.value, str):
        return (root is named and _may_rename(first)) or model.project.is_ours(
            first.value, binder, model.options.guarded
        )
    if root is named:
        return first.value is not None
    return (
        isinstance(named, ast.Attribute)
        and named.value is root
        and (binder.receiver == root.id or isinstance(first.value, Scope))
    )


def may_be_handed_to(model: Model, scope: Scope, words: Iterable[str]) -> bool:
    """Whether one of the words is in the scope's file, or in another that names it or one of its callers here."""
    module, pattern = scope.module, "|".join(sorted(words))
    if not model.gated or any(word in module.source.text for word in words):
        return True
    own = _outermost(scope)
    named = [own, *map(_outermost, module.scopes_mentioning([own.name]))]
    return any(
        any(model.project.paths_mentioning(each.name, each, pattern)) for each in dict.fromkeys(named) if each.parent
    )


def _outermost(scope: Scope) -> Scope:
    return _outermost(scope.parent) if scope.parent and scope.parent.parent else scope


def scopes_that_may_call(model: Model, module: Scope, names: Names) -> list[Scope]:
    """Those that call by one of these words: themselves, or through helpers in the file or in a base class."""
    if not model.gated:
        return module.scopes
    index, words = module.calls_by_word, set(names.words)
    for cls in (each for each in module.children if each.is_class and any(method.loops for method in each.children)):
        is_started = not knowledge.THREADS.words.isdisjoint(index) or "run" in cls.bindings
        words.update(each.name for each in (model.methods(cls) if is_started else ()) if each.mentions(*names.words))
    found: dict[Scope, None] = {}
    for _ in range(_MAX_HELPERS):
        found |= {scope: None for word in sorted(words) for _, scope in index.get(word, ())}
        words = {scope.name for scope in found}
    return sorted(found, key=lambda each: each.line)


def _named(model: Model, module: Scope, words: Iterable[str]) -> list[Written]:
    index = module.calls_by_word
    return [each for word in (sorted(words) if model.gated else index) for each in index.get(word, ())]


@remembered
def _renamed_calls(model: Model, module: Scope) -> dict[str | Scope, list[Call]]:
    """The calls of the project's classes, and of library names under another word, by what they call."""
    found: dict[str | Scope, list[Call]] = {}
    for node, scope in _maybe_renamed(model, module):
        for call in model.calls(node, model.frame(scope)):
            if isinstance(call.callee, Scope):
                found.setdefault(call.callee, []).append(call)
            elif call.name.rpartition(".")[2] != last_word(node.func) and call.name:
                found.setdefault(call.name, []).append(call)
    return found


def _maybe_renamed(model: Model, module: Scope) -> Iterator[Written]:
    index = module.calls_by_word
    words, ours = {""}, set()
    roots: dict[str, list[Written]] = {}
    for word, calls in index.items():
        for written in calls:
            callee = written[0].func
            roots.setdefault(word if type(callee) is ast.Name else last_word(root_of(callee)), []).append(written)
    for scope in module.scopes:
        for names in (scope.bindings, scope.fields):
            for name in names:
                if name in index and name not in words and any(map(_may_rename, names[name])):
                    words.add(name)
        for name, bindings in scope.bindings.items():
            dotted = bindings[0].value
            # An import that no call of the file can start from need not be located.
            if type(dotted) is str and name in roots and model.project.is_ours(dotted, scope, model.options.guarded):
                ours.add(name)
    for word, calls in index.items():
        if word in words:
            yield from calls
        elif module.star_imports:
            yield from (
                (node, scope) for node, scope in calls if isinstance(node.func, ast.Name) and not scope.binder(word)
            )
    for name in sorted(ours):
        yield from roots[name]


def _may_rename(binding: Binding) -> bool:
    value = binding.value
    if isinstance(value, str):
        return value.rpartition(".")[2] != binding.name
    if isinstance(value, Scope):
        return value.is_class or bool(value.is_method and value.decorators and not value.parameters[1:])
    return value is not None
