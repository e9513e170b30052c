"""An error handler: what it catches, and whether it tells anybody."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from loadaudit.rules import knowledge
from loadaudit.rules.errors import reporting
from loadaudit.rules.errors.samples import takes_input
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Frame
from loadaudit.rules.syntax.scope import Scope, is_endless, walk

YIELDS = (ast.Yield, ast.YieldFrom)
_DOES_NO_WORK = knowledge.INSPECTS | knowledge.CLEANS_UP | knowledge.REPORTS


def handlers_in(model: Model, module: Scope) -> Iterator[Handler]:
    for scope in module.scopes:
        for statement in scope.tries:
            for clause in statement.handlers:
                yield Handler(model, model.frame(scope), clause, statement, clause.body, [clause.type])
    for call in calls_to(model, module, knowledge.SUPPRESSORS):
        scope = call.frame.scope
        if call.node in scope.managed and (block := scope.enclosing(call.node, ast.With)):
            yield Handler(model, call.frame, block, block, [], list(call.node.args))


@dataclass(eq=False)
class Handler:
    """An `except` clause, or a `with suppress(...)`, which has no `body`."""

    model: Model
    frame: Frame
    node: ast.ExceptHandler | ast.With
    statement: ast.Try | ast.With
    body: list[ast.stmt]
    classes: list[ast.expr | None]

    @property
    def scope(self) -> Scope:
        return self.frame.scope

    @property
    def lines(self) -> range:
        """Those that run while an error is being handled."""
        last = self.node.items[-1].context_expr if isinstance(self.node, ast.With) else self.node
        return range(self.node.lineno, (last.end_lineno or last.lineno) + 1)

    @cached_property
    def caught(self) -> set[str]:
        return {name for each in self.classes for name in caught_by(self.model, each, self.frame)}

    @cached_property
    def caught_before(self) -> set[str]:
        earlier = (each for each in getattr(self.statement, "handlers", ()) if each.lineno < self.node.lineno)
        return {name for each in earlier for name in caught_by(self.model, each.type, self.frame)}

    @property
    def is_broad(self) -> bool:
        return bool(self.caught & knowledge.BROAD)

    @property
    def always_raises(self) -> bool:
        return bool(self.body) and isinstance(self.body[-1], ast.Raise) and not self.has(ast.If)

    def has(self, *kinds: type[ast.AST]) -> bool:
        return any(isinstance(node, kinds) for node in walk(*self.body))

    def guards(self, *kinds: type[ast.AST]) -> bool:
        return any(isinstance(node, kinds) for node in self.guarded)

    @cached_property
    def guarded(self) -> list[ast.AST]:
        return list(walk(*self.statement.body))

    @cached_property
    def _active(self) -> list[ast.AST]:
        return reporting.active(self.model, self.body, self.frame, self.node)

    @property
    def raises(self) -> bool:
        return any(isinstance(node, (ast.Raise, ast.Assert)) for node in self._active)

    @property
    def forwards(self) -> bool:
        """Whether other code gets the error. A helper that only keeps it for an idle log does not count."""
        if self.model.calls_in(self.frame, knowledge.CAPTURES_ERROR, self._active):
            return True
        name = getattr(self.node, "name", None)
        return name is not None and reporting.is_used(self.model, name, self._active, self.frame)

    @property
    def reports(self) -> bool:
        return reporting.reports(self.model, self._active, self.frame) or reporting.counts(
            self.model, self._active, self.statement.body, self.frame
        )

    @cached_property
    def is_silent(self) -> bool:
        return not (self.raises or self.forwards or self.reports)

    @property
    def loop(self) -> ast.For | ast.AsyncFor | ast.While | None:
        return next(iter(self.scope.loops_around(self.statement)), None)

    @cached_property
    def assigned(self) -> list[tuple[ast.expr, ast.expr]]:
        return self.scope.assignments_in(self.body)

    @cached_property
    def returned(self) -> list[ast.expr | None]:
        return [each.value for each in walk(*self.body) if isinstance(each, ast.Return)]

    @cached_property
    def work(self) -> list[ast.expr]:
        """What the guarded block does with its inputs, apart from asking about them and cleaning up."""
        found = [node.iter for node in self.guarded if isinstance(node, (ast.For, ast.AsyncFor))]
        found += [node for node in self.guarded if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)]
        found += [node for node in self.guarded if isinstance(node, ast.BinOp) and not any(map(self._asks, walk(node)))]
        calls = (node for node in self.guarded if isinstance(node, ast.Call))
        found += [node for node in calls if not self.model.is_call_to(node, self.frame, _DOES_NO_WORK)]
        return [node for node in found if takes_input(node, self.scope)]

    def _asks(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self.model.is_call_to(node, self.frame, knowledge.INSPECTS)

    @property
    def advances_iterator(self) -> bool:
        """Whether the guarded block can end in StopIteration."""
        calls = (call.node for call in self.model.calls_in(self.frame, knowledge.ADVANCES, self.guarded))
        own = (self.statement, self.scope.enclosing(self.statement, ast.Try))
        asking = [node for node in calls if len(node.args) < 2 and self.scope.enclosing(node, ast.Try) in own]
        # `next(iter(x))` and `next(g for ...)` pick an item; they do not read on through a stream.
        return any(not (node.args and isinstance(node.args[0], (ast.Call, ast.GeneratorExp))) for node in asking)

    @property
    def loops_for_ever(self) -> bool:
        """Whether it goes round an endless loop again, with nothing changed."""
        if not (self.loop and is_endless(self.loop)) or self.has(ast.Raise, ast.Return, ast.Break, ast.Assign, *YIELDS):
            return False
        calls = (node for node in walk(*self.body) if isinstance(node, ast.Call))
        return not any(helper.scope.stores for node in calls for helper in self.model.callees(node, self.frame))
