"""What an error handler does with the error."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules.analysis.flow import caught_by, class_names
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Site

BROAD = {"Exception", "BaseException"}
_REPORTS = re.compile(
    r"(^|_)(log|logger|warn|warning|error|exception|critical|fatal|info|debug|print|pprint|echo|report|exit|abort|fail)(_|$)"
    r"|^(format_exc|exc_info|print_exc|write)$|Exception|Error|Traceback"
)
_CLEANS_UP = re.compile(
    r"close|release|join|shutdown|stop|terminate|kill|cancel|unlink|remove|rmtree|rmdir|delete|clean|clear|flush|"
    r"teardown|destroy|free|discard|detach|dispose|unregister|evict|advise|__del__|__exit__",
    re.IGNORECASE,
)
_BLANKS = {"zeros", "zeros_like", "ones", "empty", "full", "new", "rand", "randn", "__getitem__"}
_ASKS = {"callable", "exists", "getattr", "hasattr", "isinstance", "is_alive", "str", "list", "values", "items"}


@dataclass(frozen=True)
class Handler:
    """An `except` clause, or a `with suppress(...)`, which has no `body`."""

    site: Site
    node: cst.CSTNode
    statement: cst.CSTNode
    guarded: cst.BaseSuite
    body: cst.BaseSuite | None
    caught: set[str]
    caught_before: set[str]

    @property
    def is_broad(self) -> bool:
        return bool(self.caught & BROAD)

    def has(self, *kinds: type[cst.CSTNode]) -> bool:
        return self.body is not None and self.site.has(self.body, *kinds)

    @property
    def uses_error(self) -> bool:
        bound = getattr(self.node, "name", None)
        return bool(bound and self.body and self.site.code(bound.name) in self.site.identifiers(self.body))

    @property
    def is_silent(self) -> bool:
        return not (self.has(cst.Raise, cst.Assert) or self.uses_error or self.reports)

    @property
    def reports(self) -> bool:
        return self.body is not None and any(map(self._reports, self.site.find(cst.Call, self.body)))

    @property
    def skips_sample(self) -> bool:
        """Whether a generator goes on to its next item, past the `yield` for this one."""
        site = self.site
        loop = site.enclosing(self.statement, cst.For, cst.While)
        retries = (
            isinstance(loop, cst.For)
            and site.calls("range", within=loop.iter)
            and site.has(loop, cst.Break, cst.Return)
        )
        if loop is None or retries or not site.has(loop, cst.Yield) or self.has(cst.Yield, cst.Return):
            return False
        return self.has(cst.Continue) or (site.has(self.guarded, cst.Yield) and not self.has(cst.Break, cst.Call))

    @property
    def gives_blank(self) -> bool:
        """Whether `__getitem__` answers with a blank, or with another sample."""
        site = self.site
        if self.body is None or site.scope.name != "__getitem__":
            return False
        other_sample = any(site.code(each.value) == site.scope.receiver for each in site.find(cst.Subscript, self.body))
        nothing = any(site.code(each) in ("return", "returnNone") for each in site.find(cst.Return, self.body))
        return other_sample or nothing or bool(site.words(self.body) & _BLANKS)

    def _reports(self, call: cst.Call) -> bool:
        if _REPORTS.search(self.site.spelled(call.func)):
            return True
        callees = [callee for callee in self.site.functions(call.func) if callee is not self.site.scope]
        return isinstance(self.site.parent(call), cst.Expr) and any(
            callee.raises or any(_REPORTS.search(word) for word in callee.called) for callee in callees
        )

    @property
    def advances_iterator(self) -> bool:
        """Whether the guarded block can end in StopIteration."""
        calls = self.site.calls("next", "anext", "__next__", within=self.guarded)
        asking = [call for call in calls if len(call.args) < 2 and not self._is_guarded_within(call)]
        # `next(iter(x))` and `next(g for ...)` pick an item; they do not read on through a stream.
        return any(not (call.args and isinstance(call.args[0].value, (cst.Call, cst.GeneratorExp))) for call in asking)

    def _is_guarded_within(self, node: cst.CSTNode) -> bool:
        return self.site.enclosing(node, cst.Try) not in (self.statement, self.site.enclosing(self.statement, cst.Try))

    @property
    def only_cleans_up(self) -> bool:
        site = self.site
        if site.has(self.guarded, cst.Yield):
            return False
        if site.enclosing(self.statement, cst.Finally) or _CLEANS_UP.search(site.scope.name):
            return True
        words = site.words(self.guarded) - _ASKS
        effects = [each.value for each in site.find(cst.Expr, self.guarded) if isinstance(each.value, cst.Call)]
        cleaning = [call for call in effects if _CLEANS_UP.search(site.spelled(call.func))]
        keeps_result = site.has(self.guarded, cst.Return) or any(
            site.words(v) - _ASKS for _, v in site.assignments(self.guarded)
        )
        return bool(words and cleaning) and len(cleaning) == len(effects) and not keeps_result

    @property
    def only_probes(self) -> bool:
        """An optional import, or a question whose answer is whether it failed."""
        site = self.site
        if site.has(self.guarded, cst.Yield):
            return False
        if site.has(self.guarded, cst.Import, cst.ImportFrom) or "import_module" in site.words(self.guarded):
            return not site.has(self.guarded, cst.Return) or not self._reads_parameters()
        answers = [value for _, value in site.assignments(self.body)] if self.body else []
        answers += [each.value for each in site.find(cst.Return, self.body) if each.value] if self.body else []
        return bool(answers) and all(site.code(answer) in ("True", "False") for answer in answers)

    def _reads_parameters(self) -> bool:
        scope = self.site.scope
        return bool(self.site.identifiers(self.guarded) & set(scope.parameters) - {scope.receiver})

    @property
    def falls_back(self) -> bool:
        """Whether the same input goes on to another routine, which would raise if the input were bad."""
        site = self.site
        second_try: list[cst.CSTNode] = [self.body] if self.body else []
        if site.has(self.guarded, cst.Return) and not self.has(cst.Return, cst.Continue, cst.Break):
            for outer in (self.statement, *site.ancestors(self.statement)):
                block, index = site.siblings(outer)
                second_try += block[index + 1 :]
        # A call whose result is dropped, such as `skipped.add(index)`, only keeps books.
        calls = [call for part in second_try for call in site.find(cst.Call, part)]
        retried = [call for call in calls if not isinstance(site.parent(call), cst.Expr)]
        return bool(self._inputs(site.find(cst.Call, self.guarded)) & self._inputs(retried))

    def _inputs(self, calls: list[cst.Call]) -> set[str]:
        site, found = self.site, set()
        for call in calls:
            if site.spelled(call.func) not in (site.scope.name, "__getitem__", "len", *_BLANKS):
                operands = [given.value for given in call.args if not given.keyword]
                operands += [call.func.value] if isinstance(call.func, cst.Attribute) else []
                found |= {site.code(each) for each in operands if _is_data(site, each)}
        return found


def _is_data(site: Site, operand: cst.BaseExpression) -> bool:
    is_reference = isinstance(operand, (cst.Name, cst.Attribute, cst.Subscript))
    return is_reference and site.code(operand) != site.scope.receiver and not site.external(operand)


def handlers_in(site: Site) -> Iterator[Handler]:
    statements: list[cst.Try | cst.TryStar] = [*site.find(cst.Try), *site.find(cst.TryStar)]
    for statement in statements:
        before: set[str] = set()
        for clause in statement.handlers:
            caught = caught_by(site, clause)
            yield Handler(site, clause, statement, statement.body, clause.body, caught, set(before))
            before |= caught
    for block in site.find(cst.With):
        for item in block.items:
            if isinstance(item.item, cst.Call) and "contextlib.suppress" in site.external(item.item.func):
                caught = class_names(site, [given.value for given in item.item.args])
                yield Handler(site, block, block, block.body, None, caught, set())


def may_hide_error(scope: Scope) -> bool:
    """The cheap test, on `ast`: False only where no handler of the scope can swallow an error."""
    if "suppress" in scope.called:
        return True
    for clause in (clause for statement in scope.tries for clause in statement.handlers):
        listed = clause.type.elts if isinstance(clause.type, ast.Tuple) else [clause.type]
        caught = {scope.spelled(each) if each else "BaseException" for each in listed}
        named_tuple = any(
            isinstance(each, ast.Name) and not each.id.istitle() and scope.binder(each.id) for each in listed
        )
        if not (caught & BROAD or named_tuple or caught & {"RuntimeError", "StopIteration", "StopAsyncIteration"}):
            continue
        inner = [node for statement in clause.body for node in ast.walk(statement)]
        if any(isinstance(node, ast.Raise) for node in inner) or caught == {"StopIteration"}:
            continue
        uses_error = any(isinstance(node, ast.Name) and node.id == clause.name for node in inner)
        reports = any(isinstance(node, ast.Call) and _REPORTS.search(scope.spelled(node.func)) for node in inner)
        if not (uses_error or reports) or scope.called & {"next", "anext", "__next__"}:
            return True
    return False
