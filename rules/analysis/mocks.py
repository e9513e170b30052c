"""`mock.patch(...).start()`, and what stops it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.restores import Patch, gap_before
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.symbols import ANY_NAME, Made, Member
from loadaudit.rules.analysis.targets import mocked_by


def leaky_mocks(site: Site) -> Iterator[Patch]:
    for start in site.calls("start"):
        if not isinstance(start.func, cst.Attribute):
            continue
        patchers = [symbol for symbol in site.resolve(start.func.value) if mocked_by(site.names, symbol)]
        if not patchers:
            continue
        name = mocked_by(site.names, patchers[0])[0].replace(f".{ANY_NAME}", ".*")
        stops = [(site.of(scope), stop) for scope in _stoppers(site) for stop in _stops(site.of(scope), patchers)]
        called = [stop for where, stop in stops if where is site and isinstance(site.parent(stop), cst.Call)]
        returned = any(_same_call(patchers, site.names.resolve(value, site.scope)) for value in site.scope.returns)
        if not stops and not returned:
            yield Patch(start, name)
        elif stops and len(called) == len(stops) and (gap := gap_before(site, start, called, site.calls("start"))):
            yield Patch(start, name, gap)


def _stoppers(site: Site) -> list[Scope]:
    """The scopes that can stop a patcher started here: those of its class, or else those outside any class."""
    owner = site.scope.owner
    classes = [each for each in site.names.ancestors(owner) if isinstance(each, Scope)] if owner else []
    scopes = [scope for each in classes for scope in each.walk()]
    scopes += [scope for scope in site.scope.module.walk() if not scope.owner]
    return [scope for scope in scopes if scope.mentions("stop", "stopall")]


def _stops(site: Site, patchers: Sequence[object]) -> Iterator[cst.Attribute]:
    for attribute in site.find(cst.Attribute):
        receivers = site.resolve(attribute.value) if attribute.attr.value == "stop" else []
        from_container = any(isinstance(each, Member) and each.name == "[]" for each in receivers)
        looped = attribute.attr.value == "stop" and site.enclosing(attribute, cst.For) is not None
        if attribute.attr.value == "stopall" or from_container or looped or _same_call(patchers, receivers):
            yield attribute


def _same_call(first: Sequence[object], second: Sequence[object]) -> bool:
    def calls(symbols: Sequence[object]) -> set[tuple[Scope, int]]:
        return {(each.scope, each.call.lineno) for each in symbols if isinstance(each, Made) and each.call}

    return bool(calls(first) & calls(second))
