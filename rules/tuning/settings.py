"""Where the value of a loader's setting comes from."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Member, Value, constant_of
from loadaudit.rules.syntax.scope import Binding, Scope, constant, last_word
from loadaudit.rules.tuning.program import Program

_CORE_COUNTS = {"cpu_count", "process_cpu_count", "sched_getaffinity"}
_FORMULAS = {"min", "max", "int", "len"}


def is_codes_own_choice(model: Model, given: Expression) -> bool:
    """Whether it is a constant, or a formula of the number of cores, and so no flag or configuration."""
    values = model.values(given.node, given.frame)
    return bool(values) and all(_is_own_choice(model, each) for each in values)


def _is_own_choice(model: Model, value: Value) -> bool:
    if constant_of(value) is not ...:
        return True
    if isinstance(value, Call) and value.name in _FORMULAS:
        return all(is_codes_own_choice(model, Expression(each, value.frame)) for each in value.node.args)
    if isinstance(value, Expression) and isinstance(value.node, ast.BinOp):
        sides = value.node.left, value.node.right
        return all(is_codes_own_choice(model, Expression(each, value.frame)) for each in sides)
    return isinstance(value, Call) and last_word(value.node.func) in _CORE_COUNTS


def may_hold(model: Model, scope: Scope, mapping: ast.expr, key: str) -> bool:
    frame = model.frame(scope)
    return any(model.entry(each, key, frame) for each in model.values(mapping, frame))


def only_binding(scope: Scope, node: ast.expr) -> Binding | None:
    """Of a name that gets its value in one place."""
    binder = scope.binder(node.id) if isinstance(node, ast.Name) else None
    bindings = binder.bindings[last_word(node)] if binder else []
    return bindings[0] if len(bindings) == 1 else None


def count_reads(binding: Binding) -> int:
    scopes = (each for each in binding.scope.scopes if each.binder(binding.name) is binding.scope)
    names = (name for scope in scopes for name in scope.find(ast.Name) if isinstance(name.ctx, ast.Load))
    return sum(name.id == binding.name for name in names)


def private_constant(model: Model, scope: Scope, node: ast.expr) -> ast.expr | None:
    """The constant behind a name that nothing else reads, in any file."""
    binding = only_binding(scope, node)
    if binding is None or not isinstance(binding.value, ast.Constant) or count_reads(binding) != 1:
        return None
    is_global = binding.scope.parent is None
    if is_global and any(model.project.paths_mentioning(binding.name, scope)):
        return None
    return binding.value


def source_text(given: Expression) -> str:
    """As the user wrote it, through names that are assigned once."""
    node, scope = given.node, given.frame.scope
    seen = set()
    while (binding := only_binding(scope, node)) and binding not in seen and hasattr(binding.value, "lineno"):
        seen.add(binding)
        if not isinstance(binding.value, ast.expr):
            break
        node, scope = binding.value, binding.scope
    return ast.unparse(node)


def flag_behind(program: Program, given: Expression) -> str | None:
    """The command-line option that the value comes from."""
    model = program.model
    names = {each.name for each in origins(model, model.values(given.node, given.frame)) if isinstance(each, Member)}
    modules = (each for each in program.scopes("add_argument") if each.parent is None) if len(names) == 1 else ()
    for module in modules:
        for call in calls_to(model, module, knowledge.OPTION_DECLARATIONS):
            spellings = [str(constant(each)) for each in call.node.args]
            flag = next((each for each in spellings if each.startswith("--")), None)
            destinations = [constant_of(each) for each in model.given(call, "dest")]
            if flag and names == set(destinations or [flag[2:].replace("-", "_")]):
                return flag
    return None
