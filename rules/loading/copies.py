"""What is made before the workers start, so that each of them gets a copy."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from loadaudit.rules import knowledge
from loadaudit.rules.loading.datasets import contents, fetching, is_sent_to_workers, loaders_of, objects_within
from loadaudit.rules.loading.loaders import loaders_run_by
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.surroundings import surroundings
from loadaudit.rules.model.usage import MAX_HOPS, MAX_USERS, family, objects_in, users
from loadaudit.rules.model.values import ITEM, Call, Frame, Instance, Member, Value, made_at, made_by
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Scope, constant, last_word, operands, receiver_of

_MAX_HOLDERS = 100
_USING = (ast.Attribute, ast.Subscript, ast.Call, ast.keyword, ast.For, ast.YieldFrom, ast.comprehension)


class Copy(NamedTuple):
    """One use of it while a sample is fetched."""

    dataset: Instance
    frame: Frame
    use: ast.expr
    fields: frozenset[str]
    """The attributes that hold it."""

    @property
    def name(self) -> str:
        return min(self.fields, default=last_word(self.use))

    @property
    def parent(self) -> ast.AST:
        return self.frame.scope.parents[self.use]


@dataclass(frozen=True)
class Original:
    """The result of one call: a handle, or a generator."""

    model: Model
    node: ast.Call
    scope: Scope

    def copies(self) -> Iterator[Copy]:
        """Nothing where other code makes it anew, or where the dataset gets no workers."""
        if self._is_lazy():
            return
        model, own_fields = self.model, self._fields()
        if not (own_fields or self._is_given_to_object()):
            return
        for dataset, holding in self._holders():
            frames = fetching(model, dataset).frames
            if any(each.scope is self.scope for each in frames):
                return
            fields = frozenset(own_fields | holding)
            uses = self._uses(frames, set(fields))
            if uses and not self._is_made_anew(dataset, fields) and self._reaches_workers(dataset, own_fields):
                yield from (Copy(dataset, frame, use, frozenset(own_fields or holding)) for frame, use in uses)

    def _reaches_workers(self, dataset: Instance, own_fields: set[str]) -> bool:
        """What is passed in belongs to one object, so a loader for another of its class says nothing."""
        model = self.model
        if own_fields or model.inherits(dataset.cls, knowledge.DATASETS):
            return is_sent_to_workers(model, dataset.cls)
        loaders = (each for frame in surroundings(model, self.scope) for each in loaders_run_by(model, frame))
        sent = (
            value
            for each in loaders
            if each.may_have_workers
            for name in ("dataset", "collate_fn")
            for value in each.values(name)
        )
        return any(self._fields_in(each, MAX_HOPS) for each in objects_within(model, sent))

    def _is_lazy(self) -> bool:
        """Whether it is made in a method that no constructor runs."""
        cls = self.scope.parent
        if not self.scope.is_method or self.scope.name in CONSTRUCTORS or cls is None:
            return False
        built = (frame for each in family(self.model, cls) for frame in self.model.construction(Instance(each)))
        return not any(frame.scope is self.scope for frame in built)

    def _is(self, value: Value, depth: int = 2) -> bool:
        """Whether the value is the result itself, a view of it, or a reader around it."""
        if isinstance(value, Member) and value.name == ITEM and made_by(value.owner) in knowledge.GIVES_VIEWS:
            value = value.owner
        if not isinstance(value, Call):
            return False
        if made_at(value, self.node):
            return value.node is self.node or value.name in knowledge.OPENERS | knowledge.GENERATORS
        wrapped = self.model.given(value, None, 0) if depth and value.name in knowledge.STREAM_READERS else []
        return any(self._is(each, depth - 1) for each in wrapped)

    def _is_in(self, nodes: list[ast.expr]) -> bool:
        return any(map(self._is, contents(self.model, self.model.each(nodes, self.model.frame(self.scope)))))

    def _fields(self) -> set[str]:
        """The attributes, or outside a function the variables, that its scope keeps it in."""
        scope = self.scope
        targets = [target for target, value in scope.assignments if self._is_in([value])]
        adding = (each for each in scope.calls if last_word(each.func) in knowledge.ADDS_ITEM.words)
        targets += [on for each in adding if (on := receiver_of(each)) and self._is_in(each.args)]
        return {_field_of(each) for each in targets if not (scope.is_function and isinstance(each, ast.Name))} - {""}

    def _is_given_to_object(self) -> bool:
        takers = [each for each in self.scope.calls if each is not self.node and self._is_in(operands(each))]
        return any(isinstance(each, Instance) for each in self.model.each(takers, self.model.frame(self.scope)))

    def _holders(self) -> Iterator[tuple[Instance, set[str]]]:
        """The datasets and collators that hold it, nearest first, each with the fields that end in it."""
        model, level = self.model, [self.scope]
        seen: set[object] = {self.scope}
        for _ in range(MAX_HOPS):
            following: list[Scope] = []
            for scope in level:
                cls = scope if scope.is_class else scope.owner
                classes = family(model, cls) if cls else [each for each in scope.children if each.is_class]
                for candidate in [*map(Instance, classes), *objects_in(model, scope)]:
                    if candidate not in seen and len(seen) < _MAX_HOLDERS and _can_be_loaded(model, candidate.cls):
                        seen.add(candidate)
                        if (holding := self._fields_in(candidate, MAX_HOPS)) or not self.scope.is_function:
                            yield candidate, holding
                definitions = classes if cls else [scope] if scope.returns else []
                following += [user for definition in definitions for user, _ in users(model, definition)]
            level = [each for each in dict.fromkeys(following) if each not in seen][:MAX_USERS]
            seen.update(level)

    def _fields_in(self, owner: Instance, depth: int) -> set[str]:
        found: set[str] = set()
        for name, values in self.model.held(owner).items():
            held = dict.fromkeys(contents(self.model, values))
            found.update([name] if any(map(self._is, held)) else ())
            found.update(
                *(self._fields_in(each, depth - 1) for each in held if isinstance(each, Instance) and depth > 1)
            )
        return found

    def _uses(self, frames: list[Frame], words: set[str]) -> list[tuple[Frame, ast.expr]]:
        """Only what is spelled with one of the words, or is assigned or passed from such, is worth evaluating."""
        words |= {each.scope.name for each in frames if not words.isdisjoint(map(_field_of, each.scope.returns))}
        found: list[tuple[Frame, ast.expr]] = []
        for frame in frames:
            scope, call = frame.scope, frame.call
            is_passed = call and any(where is call.frame and use in operands(call.node) for where, use in found)
            own = words.union(scope.bindings if is_passed or not self.model.gated else ())
            for target, value in scope.assignments if scope.mentions(*own) else ():
                own.update([_field_of(target)] if not own.isdisjoint(map(last_word, ast.walk(value))) else ())
            for node in scope.find(ast.Name, ast.Attribute, ast.Subscript) if scope.mentions(*own) else ():
                is_used = (
                    _field_of(node) in own and isinstance(scope.parents[node], _USING) and node not in scope.stores
                )
                found += [(frame, node)] if is_used and any(map(self._is, self.model.values(node, frame))) else ()
        return found

    def _is_made_anew(self, dataset: Instance, fields: frozenset[str]) -> bool:
        """Whether code outside the constructors makes it again, as a `worker_init_fn` or a check of the pid does."""
        maker = self.scope
        for scope in self.later_scopes(dataset, fields):
            calls_maker = maker.is_method and not maker.name.startswith("__") and maker.name in scope.attributes
            assigned = ((target, value) for target, value in scope.assignments if constant(value) is not None)
            shared = (
                target for target, _ in assigned if not isinstance(target, ast.Name) or target.id in scope.outer_names
            )
            if calls_maker or not fields.isdisjoint(map(_field_of, shared)):
                return True
        return False

    def _builders(self, dataset: Instance) -> set[Scope]:
        owners = [dataset, *([Instance(self.scope.owner)] if self.scope.owner else [])]
        return {frame.scope for owner in owners for frame in self.model.construction(owner)}

    def later_scopes(self, dataset: Instance, fields: frozenset[str]) -> list[Scope]:
        """The code that can handle it once the dataset is built: methods, and the plain functions of nearby files."""
        model, maker = self.model, self.scope
        classes = [*model.own_ancestors(dataset.cls), *(model.own_ancestors(maker.owner) if maker.owner else ())]
        modules = [maker.module, dataset.cls.module, *(each.scope.module for each in loaders_of(model, dataset.cls))]
        for name in sorted(fields):
            modules += model.project.modules_mentioning(name, maker, "|".join(knowledge.WORKER_INFO.words))
        scopes = [scope for cls in classes for scope in cls.scopes]
        scopes += [scope for module in dict.fromkeys(modules) for scope in _outside_classes(model, module)]
        spend(len(scopes))
        builders = self._builders(dataset) | {maker}
        return [each for each in scopes if each not in builders and each.name != "__init__" and not each.is_class]


@remembered
def _outside_classes(model: Model, module: Scope) -> list[Scope]:
    return [scope for scope in module.scopes if not scope.owner and not scope.is_class]


def _field_of(target: ast.expr) -> str:
    while isinstance(target, ast.Subscript):
        target = target.value
    return last_word(target)


def _can_be_loaded(model: Model, cls: Scope) -> bool:
    return any(model.method(cls, hook) for hook in (*knowledge.ITEM_HOOKS, "__call__"))
