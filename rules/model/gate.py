"""The gate: which calls of a file are worth resolving for a question.

It has no words of its own. It takes them from the entries of the table of knowledge that the question names, and adds
every word that the file could have made an alias of one. A model that is not gated resolves every call instead, and a
test demands the same findings from both.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules.knowledge import Names
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Function, made_by, name_of
from loadaudit.rules.syntax.scope import Binding, Scope, last_word, receiver_of, root_of, start_of

Written = tuple[ast.Call, Scope]


def calls_to(model: Model, module: Scope, names: Names, subclasses: bool = False) -> list[Call]:
    """The file's calls to these library names and, if asked, to the project's subclasses of them."""
    written = [*_named(model, module, names.words), *(_indirect_calls(model, module) if model.gated else ())]
    return [
        call
        for node, scope in sorted(dict.fromkeys(written), key=lambda each: start_of(each[0]))
        for call in model.calls(node, model.frame(scope))
        if (model.inherits(call.callee, names) if subclasses else call.name in names)
    ]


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
    named = [own, *(_outermost(each) for each in module.scopes if each.mentions(own.name))]
    return any(
        any(model.project.paths_mentioning(each.name, each, pattern)) for each in dict.fromkeys(named) if each.parent
    )


def _outermost(scope: Scope) -> Scope:
    return _outermost(scope.parent) if scope.parent and scope.parent.parent else scope


def may_call(model: Model, module: Scope, names: Names) -> bool:
    """Whether the file calls anything by one of these words."""
    return not model.gated or any(word in module.calls_by_word for word in names.words)


def _named(model: Model, module: Scope, words: Iterable[str]) -> list[Written]:
    index = module.calls_by_word
    return [each for word in (words if model.gated else index) for each in index.get(word, ())]


@remembered
def _indirect_calls(model: Model, module: Scope) -> list[Written]:
    """The calls whose last word may not be the library's own: those of aliases, and of the project's classes."""
    index = module.calls_by_word
    words = {"": None}
    for scope in module.scopes:
        for table in (scope.bindings, scope.fields):
            words |= {
                name: None for name, bindings in table.items() if name in index and any(map(_may_rename, bindings))
            }
    found = _named(model, module, words)
    # What the project's other files define, or import under another name.
    ours = {
        name
        for scope in module.scopes
        for name, bindings in scope.bindings.items()
        if isinstance(dotted := bindings[0].value, str) and model.project.is_ours(dotted, scope, model.options.guarded)
    }
    for scope in module.scopes if ours or module.star_imports else ():
        for node in scope.calls:
            name = last_word(root_of(node.func))
            if name in ours or (module.star_imports and name == last_word(node.func) and not scope.binder(name)):
                found.append((node, scope))
    return [each for each in dict.fromkeys(found) if _is_renamed(model, *each)]


def _is_renamed(model: Model, node: ast.Call, scope: Scope) -> bool:
    callees = [call.callee for call in model.calls(node, model.frame(scope))]
    return any(isinstance(each, Scope) or (not isinstance(each, Function) and name_of(each)) for each in callees)


def _may_rename(binding: Binding) -> bool:
    value = binding.value
    if isinstance(value, str):
        return value.rpartition(".")[2] != binding.name
    if isinstance(value, Scope):
        return value.is_class or bool(value.is_method and value.decorators and not value.parameters[1:])
    return value is not None
