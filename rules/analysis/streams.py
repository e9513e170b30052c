"""Follow a stream through one scope: what holds it, and what closes it or hands it on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import OPENERS, is_kept_elsewhere, opener_of
from loadaudit.rules.analysis.site import Site

CLOSERS = ("close", "autoclose", "aclose", "release")
EVICTIONS = ("pop", "popitem", "popleft", "clear")
_ADOPTS = {
    "enter_context",
    "enter_async_context",
    "callback",
    "push",
    "append",
    "appendleft",
    "add",
    "put",
    "setdefault",
}
_LAZY = re.compile(
    r"^(enumerate|zip|zip_longest|map|filter|islice|chain|tqdm|cast|closing|merge|_*[A-Z]\w*)$|reader|iter"
)


@dataclass
class Stream:
    """A stream by the expressions that stand for it. `node` is where it starts: its open, or its loop."""

    site: Site
    node: cst.CSTNode
    variables: set[str] = field(default_factory=set)
    opener: str = ""

    @cached_property
    def aliases(self) -> set[str]:
        """Its variables, and those of the readers that wrap it."""
        found = set(self.variables)
        for target, value in self.site.assignments():
            if isinstance(target, cst.Name) and any(
                self.site.code(part) in found for part in carried(self.site, value)
            ):
                found.add(self.site.code(target))
        for loop in self.site.find(cst.For):
            # Closing each of a list of streams closes the list.
            if (
                self.site.code(loop.iter) in found
                and self.site.calls(*CLOSERS, within=loop)
                and not self.site.has(loop, cst.Yield)
            ):
                found.add(self.site.code(loop.target))
        return found

    def is_in(self, value: cst.CSTNode | None) -> bool:
        return value is not None and any(self.site.code(part) in self.aliases for part in carried(self.site, value))

    @cached_property
    def closes(self) -> list[cst.Call]:
        return [call for call in self.site.find(cst.Call) if self._closes(call)]

    def _closes(self, call: cst.Call) -> bool:
        site = self.site
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in CLOSERS and self.is_in(call.func.value):
            return True
        if not any(self.is_in(given.value) for given in call.args):
            return False
        closing = [f for f in site.functions(call.func) if f.mentions(*CLOSERS) or any(map(_is_name, f.managed))]
        return "close" in site.spelled(call.func) or bool(closing)

    def is_rebound_by(self, statement: cst.CSTNode) -> bool:
        site = self.site
        if isinstance(statement, cst.For):
            return bool(site.identifiers(statement.target) & self.variables)
        assigned = site.assignments(statement) if isinstance(statement, (cst.Assign, cst.AnnAssign)) else ()
        return any(site.code(target) in self.variables and not self.is_in(value) for target, value in assigned)

    def is_closed_by(self, statement: cst.CSTNode) -> bool:
        site = self.site
        if isinstance(statement, cst.With):
            return any(self.is_in(item.item) for item in statement.items)
        held = [close for close in self.closes if site.holds(statement, close)]
        if not held or any(site.flow.evaluates(statement, close) for close in held):
            return bool(held)
        # `if stream is not None: stream.close()`, or a loop that closes each.
        return not site.has(statement, cst.Yield, cst.Continue) and not site.holds(statement, self.node)

    def is_handed_on_by(self, statement: cst.CSTNode) -> bool:
        site = self.site
        for part in site.flow.head(statement):
            if isinstance(part, cst.Return) and self.is_in(part.value):
                return True
            if any(self.is_in(each.value) for each in site.find(cst.Yield, part)):
                # A close after the yield shows that the stream was only lent.
                return not any(site.flow.reaches(statement, close, self.is_rebound_by) for close in self.closes)
            if any(not isinstance(target, cst.Name) and self.is_in(value) for target, value in site.assignments(part)):
                return True
            for call in site.calls(*_ADOPTS, within=part):
                if any(
                    self.is_in(getattr(given.value, "value", None) if _is_close(given.value) else given.value)
                    for given in call.args
                ):
                    return True
        return False

    def is_released_by(self, statement: cst.CSTNode) -> bool:
        return self.is_closed_by(statement) or self.is_handed_on_by(statement) or self.is_rebound_by(statement)


def _is_name(expression: object) -> bool:
    return type(expression).__name__ == "Name"


def _is_close(value: cst.BaseExpression) -> bool:
    return isinstance(value, cst.Attribute) and value.attr.value in CLOSERS


def carried(site: Site, value: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The value, and the expressions that stay alive inside it."""
    yield value
    inner: list[cst.BaseExpression] = []
    match value:
        case cst.Tuple() | cst.List() | cst.Dict():
            inner = [element.value for element in value.elements]
        case cst.IfExp():
            inner = [value.body, value.orelse]
        case cst.ListComp():
            inner = [value.elt]
        case cst.DictComp():
            inner = [value.value]
        case cst.GeneratorExp():
            inner = [value.for_in.iter]
        case cst.Call(func=cst.Name(value="dict")):
            inner = [given.value for given in value.args if given.keyword]
        case cst.Call() if _is_lazy(site, value):
            inner = [given.value for given in value.args]
            inner += (
                [value.func.value] if isinstance(value.func, cst.Attribute) and "iter" in value.func.attr.value else []
            )
    for each in inner:
        yield from carried(site, each)


def _is_lazy(site: Site, call: cst.Call) -> bool:
    """Whether the call's result goes on reading its argument, where `json.load` would be done with it."""
    if _LAZY.search(site.spelled(call.func)) or site.external(call.func) & OPENERS:
        return True
    return any(function.yields for function in site.functions(call.func))


def opens_in(site: Site) -> Iterator[tuple[cst.Call, str]]:
    for call in site.find(cst.Call):
        term = site.call_term(call)
        opener = opener_of(site.names, term, site.scope)
        if opener and not is_kept_elsewhere(site.names, term, site.scope):
            yield call, opener


def opened_streams(site: Site) -> Iterator[Stream]:
    """The streams that a local variable holds."""
    for call, opener in opens_in(site):
        holders = [
            target for target, value in site.assignments(site.flow.statement(call)) if call in carried(site, value)
        ]
        if holders and all(isinstance(target, cst.Name) for target in holders):
            variables = {site.code(target) for target in holders}
            closed_inside = any(inner.mentions(*CLOSERS) and inner.reads & variables for inner in site.scope.children)
            if not closed_inside and not variables & site.scope.outer_names:
                yield Stream(site, call, variables, opener)
