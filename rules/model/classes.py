"""The class hierarchy, which class really serves a method, and what an object holds."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.knowledge import Names
from loadaudit.rules.model.arguments import UNSEEN
from loadaudit.rules.model.base import MAX_MEANINGS, Values, remembered
from loadaudit.rules.model.containers import Containers, is_container
from loadaudit.rules.model.values import (
    ANY_NAME,
    Call,
    Expression,
    Frame,
    Function,
    Handover,
    Instance,
    Member,
    Parameter,
    Value,
    made_by,
    name_of,
)
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.reaching import lasting
from loadaudit.rules.syntax.scope import Binding, Scope, last_word, receiver_of, root_of

CONSTRUCTORS = ("__init__", "__post_init__", "__attrs_post_init__")
_MAX_CONSTRUCTION = 40


class Classes(Containers):
    @abstractmethod
    def bound(self, binding: Binding, frame: Frame) -> Values:
        """Everything that one binding may give its name."""

    def ancestors(self, cls: Scope) -> list[Scope | str]:
        """The class and its bases, in the order of lookup. ANY_NAME stands for a base that cannot be resolved."""
        if ("ancestors", cls) not in self.memo:
            self.memo["ancestors", cls] = [cls]
            written = [
                each.value if isinstance(each, ast.Subscript) else each for each in getattr(cls.node, "bases", ())
            ]
            found: list[Scope | str] = []
            for base in (
                each for node in written for each in self.values(node, self.frame(cls.parent or cls)) or [ANY_NAME]
            ):
                found += (
                    self.ancestors(base) if isinstance(base, Scope) else [base if isinstance(base, str) else ANY_NAME]
                )
            # A base that two others share comes after both.
            last_first = dict.fromkeys(each for each in reversed(found) if each is not cls)
            self.memo["ancestors", cls] = [cls, *reversed(last_first)]
        lineage: list[Scope | str] = self.memo["ancestors", cls]
        spend(len(lineage))
        return lineage

    def own_ancestors(self, cls: Scope) -> list[Scope]:
        return [each for each in self.ancestors(cls) if isinstance(each, Scope)]

    def library_bases(self, cls: Scope) -> list[str]:
        return [each for each in self.ancestors(cls) if isinstance(each, str)]

    def inherits(self, value: Value, names: Names) -> bool:
        """Whether the value is, or derives from, one of these library classes."""
        return any(each in names for each in (self.ancestors(value) if isinstance(value, Scope) else [name_of(value)]))

    def method(self, cls: Scope, name: str, after: Scope | None = None) -> Scope | None:
        """The project's function that serves the name. `after` is the class in which `super()` stands."""
        declared = self._declared(cls, name, after)
        found = [value for each in declared[-1:] for value in self.bound(each, self.frame(each.scope))]
        return next((each.scope for each in found if isinstance(each, Function)), None)

    def methods(self, cls: Scope) -> list[Scope]:
        return [child for each in self.own_ancestors(cls) for child in each.children if child.is_function]

    def is_decorated(self, function: Scope, names: Names) -> bool:
        frame = self.frame(function.parent or function)
        return any(name_of(value) in names for value in self.each(function.decorators, frame))

    def _declared(self, cls: Scope, name: str, after: Scope | None) -> list[Binding]:
        if after is None and name in cls.bindings:
            return cls.bindings[name]  # No base need be read.
        lineage = self.own_ancestors(cls)
        lineage = lineage[lineage.index(after) + 1 :] if after in lineage else lineage
        return next((each.bindings[name] for each in lineage if name in each.bindings), [])

    def class_member(self, owner: Instance | Scope, name: str, after: Scope | None = None) -> list[Value]:
        cls = owner.cls if isinstance(owner, Instance) else owner
        declared = self._declared(cls, name, after)
        functions = [each.value for each in declared if isinstance(each.value, Scope) and each.value.is_function]
        getters = [each for each in functions if each.decorators and self.is_decorated(each, knowledge.PROPERTIES)]
        if getters and isinstance(owner, Instance):
            return self.each(getters[0].returns, self.frame(getters[0], owner))
        values = (value for each in lasting(declared) for value in self.bound(each, self.frame(each.scope)))
        found = [self._bind(value, owner) for value in values]
        if isinstance(owner, Scope) or after or (functions and name not in cls.fields):
            return found
        if (position := self._field_position(cls, name)) is not None:
            found = self._record_field(owner, name, position)
        assigned = self.assigned(owner, name)
        is_set_elsewhere = assigned and not found and all(each.adds for each, _ in assigned)
        return [*self.filled(assigned, found), *([Member(owner, name)] if is_set_elsewhere else ())]

    def _bind(self, value: Value, owner: Instance | Scope) -> Value:
        if not isinstance(value, Function) or (value.scope.is_method and not value.scope.receiver):
            return value
        if "classmethod" in map(last_word, value.scope.decorators):
            return Function(value.scope, value.outer, owner.cls if isinstance(owner, Instance) else owner)
        return (
            Function(value.scope, value.outer, owner) if isinstance(owner, Instance) and value.scope.receiver else value
        )

    def filled(self, bindings: list[tuple[Binding, Frame]], others: list[Value]) -> list[Value]:
        """The values of the bindings and, where one is a container, displays of what was put into it."""
        bindings = bindings[: MAX_MEANINGS + 1]
        found = others + [value for each, frame in bindings if not each.adds for value in self.bound(each, frame)]
        if any(each.adds for each, _ in bindings) and (not found or any(map(is_container, found))):
            found += [value for each, frame in bindings if each.adds for value in self.bound(each, frame)]
        return found

    def assigned(self, owner: Instance, name: str) -> list[tuple[Binding, Frame]]:
        """What the object's methods assign to the field, each with the frame that it runs in."""
        by_scope: dict[Scope, list[Binding]] = {}
        for cls in self.own_ancestors(owner.cls):
            for binding in cls.fields.get(name, ()):
                by_scope.setdefault(binding.scope, []).append(binding)
        found = []
        for scope, bindings in by_scope.items():
            frames = [frame for frame in self.construction(owner) if frame.scope is scope]
            if not frames and scope.name != "__init__":
                method = scope
                while not method.is_method and method.parent:
                    method = method.parent
                frames = [
                    self.frame(scope, owner) if method is scope else self.frame(scope, outer=self.frame(method, owner))
                ]
            found += [(binding, frame) for frame in frames for binding in lasting(bindings)]
        return found

    def construction(self, owner: Instance) -> list[Frame]:
        """The frames of the constructor, and of the object's own methods that it runs."""
        if ("construction", owner) in self.memo:
            return self.memo["construction", owner]  # type: ignore[no-any-return]
        frames: list[Frame] = []
        self.memo["construction", owner] = frames
        for name in CONSTRUCTORS:
            if constructor := self.method(owner.cls, name):
                frames.append(self.frame(constructor, owner, owner.call if name == "__init__" else None))
        for frame in frames:
            frames += [each for each in self._own_calls(frame, owner) if len(frames) < _MAX_CONSTRUCTION]
        return frames

    def _own_calls(self, frame: Frame, owner: Instance) -> Iterator[Frame]:
        for node in frame.scope.calls:
            function = self._own_method(node, frame, owner)
            if function and (inside := self.enter(function, Call(function, node, frame))):
                yield inside

    def _own_method(self, node: ast.Call, frame: Frame, owner: Instance) -> Function | None:
        """For `self.method()`, `super().method()` and `Base.method(self)`. Reading a field would be a circle."""
        scope, on, name = frame.scope, receiver_of(node), last_word(node.func)
        if on is None:
            return None
        if scope.is_receiver(on) or (isinstance(on, ast.Call) and last_word(on.func) == "super"):
            served = self.method(owner.cls, name, scope.owner if isinstance(on, ast.Call) else None)
            return Function(served, None, owner if served.receiver else None) if served else None
        bases = (
            self.values(on, frame)
            if node.args and scope.is_receiver(node.args[0]) and not scope.is_receiver(root_of(on))
            else ()
        )
        served = next((self.method(each, name) for each in bases if isinstance(each, Scope)), None)
        return Function(served) if served else None

    @remembered
    def _record_fields(self, cls: Scope) -> dict[str, ast.AnnAssign]:
        """The annotated attributes of a class with no `__init__`, such as a dataclass, in their order."""
        lineage = [] if self.method(cls, "__init__") else self.own_ancestors(cls)[::-1]
        statements = (statement for each in lineage for statement in each.node.body)
        return {last_word(each.target): each for each in statements if isinstance(each, ast.AnnAssign)}

    def _field_position(self, cls: Scope, name: str) -> int | None:
        names = list(self._record_fields(cls))
        return names.index(name) if name in names else None

    def _record_field(self, owner: Instance, name: str, position: int) -> list[Value]:
        if owner.call is None:
            made = [each for each in self.field_default(owner.cls, name) if not isinstance(each, Expression)]
            return [Parameter(owner.cls, name), *made]
        given = self.argument(owner.call, name, position)
        defaults = self.field_default(owner.cls, name) if all(each.node is UNSEEN for each in given) else []
        return self.evaluated(given) + defaults

    def field_default(self, cls: Scope, name: str) -> list[Value]:
        found: list[Value] = []
        for binding in self._declared(cls, name, None):
            for value in self.bound(binding, self.frame(binding.scope)):
                if isinstance(value, Call) and made_by(value) in knowledge.FIELD_DECLARATIONS:
                    found += self.given(value, "default", 0)
                    for factory in self.argument(value, "default_factory"):
                        found += self.values(made_up_call(factory.node, []), factory.frame)
                else:
                    found.append(value)
        return found

    @remembered
    def held(self, owner: Instance) -> dict[str, tuple[Value, ...]]:
        """What the object holds once it is built, by field."""
        built = {frame.scope for frame in self.construction(owner)}
        found: dict[str, tuple[Value, ...]] = {
            name: self.member(owner, name) for name in self._record_fields(owner.cls)
        }
        for name in dict.fromkeys(name for cls in self.own_ancestors(owner.cls) for name in cls.fields):
            if bindings := [(each, frame) for each, frame in self.assigned(owner, name) if each.scope in built]:
                found[name] = tuple(self.filled(bindings, []))
        return found

    def run_as(self, owner: Instance, name: str, at: ast.AST, frame: Frame, given: list[ast.expr]) -> Frame | None:
        """The frame of a method that Python's own syntax calls, as `for` calls `__iter__`."""
        served = self.method(owner.cls, name)
        if served is None:
            return None
        function = Function(served, None, owner)
        return self.enter(function, Call(function, made_up_call(UNSEEN, given), frame, None, Handover(at)))


def made_up_call(callee: ast.expr, given: list[ast.expr], keywords: list[ast.keyword] | None = None) -> ast.Call:
    return ast.Call(callee, given, keywords or [])
