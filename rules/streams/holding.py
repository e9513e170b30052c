"""Follow a stream through one scope: what holds it, and what closes it or hands it on."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import Site, site_of
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Call, Frame, Function, Instance, Value, made_by
from loadaudit.rules.streams.carrying import Holders, carried, holder_of, stores_in
from loadaudit.rules.streams.managers import left_open_by
from loadaudit.rules.streams.openers import closing_methods, opened_by, opens_in
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import Scope, constant, last_word, operands, path_of, receiver_of


@dataclass(eq=False)
class Stream:
    """A stream by the variables that stand for it. `node` is where it starts: its open, its loop, or its function."""

    model: Model
    scope: Scope
    node: ast.AST
    variables: set[str]
    value: Value | None = None
    is_shared: bool = False
    """A helper opens it along with other results, or a nested function can open or close it."""

    @property
    def frame(self) -> Frame:
        return self.model.frame(self.scope)

    @property
    def site(self) -> Site:
        return site_of(self.model, self.scope)

    @cached_property
    def _holders(self) -> Holders:
        return Holders(self.model, self.scope, self.variables)

    def is_in(self, value: ast.expr | None) -> bool:
        return self._holders.keep(value)

    @cached_property
    def closes(self) -> list[ast.Call]:
        return [node for node in self.scope.calls if self._closes(node)]

    def _closes(self, node: ast.Call) -> bool:
        words = set(knowledge.CLOSERS.words)
        if isinstance(self.value, Instance):
            words |= closing_methods(self.model, self.value)
        elif made_by(self.value or "") in knowledge.PIPES:
            words |= knowledge.PIPE_CLOSERS.words
        elif isinstance(self.value, Call):
            words |= knowledge.GIVES_UP_DESCRIPTOR.words
        if last_word(node.func) in words and self.is_in(receiver_of(node)):
            return True
        if isinstance(node.func, ast.Name) and node.func.id in self._nested_closers:
            return True
        if node not in self.scope.expressions or not any(map(self.is_in, operands(node))):
            return False
        return any(_may_close(self.model, call) for call in self.model.calls(node, self.frame))

    @cached_property
    def _closing(self) -> set[cst.CSTNode]:
        managed = [each for each in self.scope.managed if self.is_in(each) and not self._outlives(each)]
        return self.site.statements([*self.closes, *managed])

    def _outlives(self, manager: ast.expr) -> bool:
        """Whether the `with` closes only a wrapper around the stream."""
        return any(path_of(each) in self.variables for each in left_open_by(self.model, manager, self.frame))

    @cached_property
    def _nested_closers(self) -> set[str]:
        return {each.name for each in _closers_in(self.scope, self.variables)}

    @cached_property
    def _rebinding(self) -> set[cst.CSTNode]:
        if self._holders.containers - self.variables:
            return set()  # The container still has it.
        own = ((target, value) for target, value in self.scope.assignments if path_of(target) in self.variables)
        return self.site.statements(target for target, value in own if not self.is_in(value))

    @cached_property
    def handovers(self) -> list[ast.expr]:
        """Where the consumer, the caller or another object takes the stream over."""
        model, scope = self.model, self.scope
        found = [each for each in scope.returns if self.is_in(each)]
        # A context manager only lends what it yields: the `with` block trusts it to clean up.
        pauses = [] if model.is_decorated(scope, knowledge.CONTEXT_DECORATORS) else scope.yields
        given_away: list[ast.expr] = [each for each in pauses if self._is_yielded_by(each)]
        for target, value in stores_in(scope):
            if not holder_of(model, scope, target) and self.is_in(value):
                given_away.append(target if target in scope.parents else value)
        for given in (each for call in model.calls_in(self.frame, knowledge.ADOPTERS) for each in call.node.args):
            is_closer = isinstance(given, ast.Attribute) and given.attr in knowledge.CLOSERS.words
            found += [given] if self.is_in(given) or (is_closer and self.is_in(getattr(given, "value", None))) else []
        # A close further on shows that the stream was only lent.
        return found + [each for each in given_away if not self._is_closed_after(each)]

    def _is_yielded_by(self, pause: ast.Yield | ast.YieldFrom) -> bool:
        if isinstance(pause, ast.YieldFrom):
            return path_of(pause.value) in self._holders.containers
        return self.is_in(pause.value)

    def _is_closed_after(self, pause: ast.expr) -> bool:
        site = self.site
        return any(site.flow.reaches(site.node(pause), site.node(close), self.is_rebound_by) for close in self.closes)

    @cached_property
    def _handing_on(self) -> set[cst.CSTNode]:
        return self.site.statements(self.handovers)

    def is_rebound_by(self, statement: cst.CSTNode) -> bool:
        return statement in self._rebinding

    def is_closed_by(self, statement: cst.CSTNode) -> bool:
        site = self.site
        if statement in self._closing or not any(site.holds(statement, each) for each in self._closing):
            return statement in self._closing
        # `if stream is not None: stream.close()`, or a loop that closes each.
        starts_here = self.node is not self.scope.node and site.holds(statement, site.node(self.node))
        return not site.has(statement, cst.Yield, cst.Continue) and not starts_here

    def is_dropped_by(self, skip: ast.Continue, loop: ast.AST) -> bool:
        """Whether the stream is open at the `continue`, and no `finally` closes it on the way to the next round."""
        site = self.site
        jump, head = site.node(skip), site.node(loop)
        if self._holders.containers or jump not in site.flow.after(site.node(self.node), self.is_released_by):
            return False
        return head in site.flow.after(jump, lambda each: each is head or self.is_closed_by(each))

    def is_released_by(self, statement: cst.CSTNode) -> bool:
        return self.is_closed_by(statement) or statement in self._handing_on or self.is_rebound_by(statement)


def _may_close(model: Model, call: Call) -> bool:
    if not isinstance(call.callee, Function):
        return call.name in knowledge.CLOSERS or knowledge.closes_argument(call.name)
    helpers = [each.scope for each in with_helpers(model, model.frames_of(call))]
    manages_variable = any(isinstance(each, ast.Name) for helper in helpers for each in helper.managed)
    return manages_variable or any(each.mentions(*knowledge.CLOSERS.words) for each in helpers)


def held_streams(model: Model, scope: Scope) -> Iterator[Stream]:
    """The streams that the scope opens, and keeps in a local variable or in a container of its own."""
    frame = model.frame(scope)
    for stream in [*_opened_into_variables(model, scope), *_opened_by_nested_helpers(model, scope)]:
        names = stream.variables
        if names and "" not in names and not any(_is_passed_on(each, frame) for each in _closers_in(scope, names)):
            yield stream


def _opened_into_variables(model: Model, scope: Scope) -> Iterator[Stream]:
    frame = model.frame(scope)
    stores = [(target, given) for target, given in stores_in(scope) if given not in scope.managed]
    closers = [each for each in scope.children if each.mentions(*knowledge.CLOSERS.words)]
    for node, value in opens_in(model, scope):
        spend(len(stores))
        names = {holder_of(model, scope, target) for target, given in stores if node in carried(model, given, frame)}
        yield Stream(model, scope, node, names, value, is_shared=any(each.reads & names for each in closers))
    # A helper may return its stream as one of several results.
    for target, given in stores:
        if isinstance(given, ast.Subscript) and isinstance(given.value, ast.Call) and _is_numbered(given):
            part = opened_by(model, given.value, frame, given) if model.callees(given.value, frame) else None
            if part is not None:
                yield Stream(model, scope, given.value, {holder_of(model, scope, target)}, part, is_shared=True)


def _is_numbered(item: ast.Subscript) -> bool:
    return isinstance(constant(item.slice), int)


def _opened_by_nested_helpers(model: Model, scope: Scope) -> Iterator[Stream]:
    """The calls of a nested function that opens a stream into one of the scope's variables."""
    for helper in (each for each in scope.children if each.outer_names):
        for node, value in opens_in(model, helper):
            targets = (target for target, given in helper.assignments if given is node)
            names = {each.id for each in targets if isinstance(each, ast.Name) and helper.binder(each.id) is scope}
            calls = (each for each in scope.calls if path_of(each.func) == helper.name)
            yield from [Stream(model, scope, call, names, value, is_shared=True) for call in calls][:1]


def _closers_in(scope: Scope, variables: set[str]) -> Iterator[Scope]:
    """The nested functions that may close what these variables of the scope hold."""
    for child in scope.children:
        is_shared = any(name in child.reads and child.binder(name) is scope for name in variables)
        if is_shared and child.mentions(*knowledge.CLOSERS.words):
            yield child


def _is_passed_on(function: Scope, outer: Frame) -> bool:
    """Whether other code than plain calls in the scope around it can run a nested function."""
    scope = outer.scope
    uses = [each for each in scope.find(ast.Name) if each.id == function.name]
    is_only_called = all(getattr(scope.parents[each], "func", None) is each for each in uses)
    return not is_only_called or any(function.name in each.reads for each in scope.scopes[1:])


def lent_unnamed(model: Model, scope: Scope) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Streams that are opened for a wrapper that leaves them open, or by a context manager in its `yield`."""
    frame = model.frame(scope)
    is_context = model.is_decorated(scope, knowledge.CONTEXT_DECORATORS)
    left_open: dict[ast.expr, ast.expr] = {}
    for pause in scope.yields:
        if is_context and pause.value:
            left_open |= dict.fromkeys(carried(model, pause.value, frame), pause)
        for block, _ in scope.ancestors(pause):
            for item in block.items if isinstance(block, (ast.With, ast.AsyncWith)) else ():
                left_open |= dict.fromkeys(left_open_by(model, item.context_expr, frame), pause)
    for node, _ in opens_in(model, scope) if left_open else ():
        if node in left_open and not _is_adopted(model, node, frame):
            yield node, left_open[node]


def _is_adopted(model: Model, node: ast.Call, frame: Frame) -> bool:
    """Whether the stream goes to an `ExitStack`, or gets a name, on its way into the wrapper."""
    outer = frame.scope.parents[node]
    return isinstance(outer, ast.NamedExpr) or (
        isinstance(outer, ast.Call) and model.is_call_to(outer, frame, knowledge.ADOPTERS)
    )


def iterated_unnamed(model: Model, scope: Scope) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Streams that are iterated where they are opened, so that nothing can close them; each with a `yield`."""
    sources: dict[ast.expr, ast.expr] = {}
    for pause in scope.yields:
        loops = [loop.iter for loop in scope.loops_around(pause) if not isinstance(loop, ast.While)]
        for source in [*loops, *([pause.value] if isinstance(pause, ast.YieldFrom) else [])]:
            sources.setdefault(source, pause)
    for node, _ in opens_in(model, scope):
        if not scope.enclosing(node, ast.List, ast.Tuple, ast.ListComp, ast.Dict):
            yield from ((node, sources[each]) for each in sources if node in carried(model, each, model.frame(scope)))
