"""Loader calls with their options, however the loader is spelled."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules import knowledge
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import contexts, is_open, origins
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Expression, Frame, Instance, Member, Value, constant_of, made_by
from loadaudit.rules.syntax.scope import Scope, last_word


@dataclass(frozen=True)
class Loader:
    model: Model
    call: Call
    """As the user wrote it."""
    base: Call
    """The call of the library's own constructor, which a subclass makes on the user's behalf."""

    @property
    def scope(self) -> Scope:
        return self.call.frame.scope

    @property
    def builds_base(self) -> bool:
        """Whether this is a subclass's call of its base's constructor."""
        return self.call.name.endswith("__init__")

    def argument(self, name: str) -> list[Expression]:
        parameters = knowledge.LOADER_PARAMETERS
        is_unbound = isinstance(self.base.callee, str) and self.base.name.endswith(".__init__")
        return self.model.argument(self.base, name, parameters.index(name) + is_unbound if name in parameters else None)

    def values(self, name: str) -> list[Value]:
        return self.model.evaluated(self.argument(name))

    def has(self, name: str) -> bool:
        """Whether the option is surely given, and is neither None nor False."""
        given = [each for each in self.argument(name) if each.node is not UNSEEN]
        found = origins(self.model, self.model.evaluated(given))
        return bool(found) and all(constant_of(each) for each in found)

    def may_have(self, name: str) -> bool:
        return any(constant_of(each) for each in origins(self.model, self.values(name)))

    @property
    def worker_counts(self) -> list[object]:
        """Each number that it may be given, with Ellipsis for a setting."""
        given = [each for each in self.argument("num_workers") if each.node is not UNSEEN]
        return [constant_of(each) for each in origins(self.model, self.model.evaluated(given))] or [0]

    @property
    def may_have_workers(self) -> bool:
        return any(self.worker_counts)

    def in_contexts(self, *options: str) -> list[Loader]:
        """The same call once for each caller, where what the callers pass decides one of these options."""
        if self.call.frame.call or not is_open(each for name in options for each in self._inputs(name)):
            return [self]
        frames = contexts(self.model, self.scope)
        return [each for frame in frames for each in loaders_at(self.model, self.call.node, frame)]

    def _inputs(self, name: str) -> Iterator[Value]:
        for value in self.values(name):
            yield value
            made = value.call if isinstance(value, Instance) else value
            yield from self.model.each(made.node.args, made.frame) if isinstance(made, Call) else ()
        spread = [each.value for each in self.call.node.keywords if each.arg is None]
        yield from self.model.each(spread, self.call.frame)


def as_loader(model: Model, call: Call) -> Loader | None:
    cls = call.callee
    if not isinstance(cls, Scope):
        return Loader(model, call, call) if call.name in knowledge.LOADERS or _builds_base(model, call) else None
    if not model.inherits(cls, knowledge.LOADERS) or _loads_by_itself(model, cls):
        return None
    frames = model.construction(Instance(cls, call))
    inner = (each for frame in frames for node in frame.scope.calls for each in _constructor_calls(model, node, frame))
    base = next((each for each in inner if _builds_base(model, each)), None) if frames else call
    return Loader(model, call, base) if base else None


def _constructor_calls(model: Model, node: ast.Call, frame: Frame) -> list[Call]:
    return model.calls(node, frame) if last_word(node.func) == "__init__" else []


def _builds_base(model: Model, call: Call) -> bool:
    """`super().__init__(...)` or `DataLoader.__init__(self, ...)` in a subclass."""
    match call.callee:
        case str(dotted):
            return dotted.endswith(".__init__") and dotted.removesuffix(".__init__") in knowledge.LOADERS
        case Member(owner, "__init__") if made_by(owner) == "super" and (cls := call.frame.scope.owner):
            return model.inherits(cls, knowledge.LOADERS) and not _loads_by_itself(model, cls)
    return False


def _loads_by_itself(model: Model, cls: Scope) -> bool:
    own = model.method(cls, "__iter__")
    return own is not None and not any(each.mentions("__iter__", "_get_iterator") for each in model.methods(cls))


def loaders_at(model: Model, node: ast.Call, frame: Frame) -> list[Loader]:
    return [loader for call in model.calls(node, frame) if (loader := as_loader(model, call))]


@remembered
def loaders_in(model: Model, module: Scope) -> list[Loader]:
    calls = calls_to(model, module, knowledge.LOADERS, subclasses=True)
    for node, scope in module.calls_by_word.get("__init__", ()):
        if len(node.args) + len(node.keywords) > 1 and (not model.gated or _names_an_option(node)):
            calls += model.calls(node, model.frame(scope))
    return [loader for call in calls if (loader := as_loader(model, call))]


def _names_an_option(node: ast.Call) -> bool:
    is_long = len(node.args) > knowledge.LOADER_PARAMETERS.index("num_workers")
    return is_long or any(each.arg in (None, "num_workers") for each in node.keywords)


@remembered
def loaders_run_by(model: Model, frame: Frame) -> list[Loader]:
    """A loader class that arrives as an argument is recognised by its options."""
    written = {loader.call.node for loader in loaders_in(model, frame.scope.module)}
    nodes = (node for node in frame.scope.calls if node in written or _names_an_option(node))
    return [loader for node in nodes for loader in loaders_at(model, node, frame)]


def loader_of(model: Model, value: Value) -> Loader | None:
    """The loader that the value is, if it is one."""
    call = value.call if isinstance(value, Instance) else value
    return as_loader(model, call) if isinstance(call, Call) else None
