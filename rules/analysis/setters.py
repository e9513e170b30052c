"""Pairs of calls such as `set_default_dtype`."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.restores import Patch, gap_before
from loadaudit.rules.analysis.roles import is_context_manager
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.symbols import Made, word_of
from loadaudit.rules.analysis.targets import SETTERS, is_guarded


def unprotected_setters(site: Site) -> Iterator[Patch]:
    """A setter alone is a choice for the whole program. One that is later set back was meant to be temporary."""
    setters = [
        call for call in site.calls(*SETTERS) if any(is_guarded(site.names, n) for n in site.external(call.func))
    ]
    setters = [call for call in setters if call.args and isinstance(site.parent(call), cst.Expr)]
    for call in setters if site.scope.is_function else ():
        word = site.spelled(call.func)
        later = [other for other in setters if site.spelled(other.func) == word and site.line(other) > site.line(call)]
        resets = [other for other in later if _sets_back(site, other) or is_context_manager(site.scope)]
        resets = [other for other in resets if site.flow.reaches(call, other)]
        if resets and not _sets_back(site, call) and (gap := gap_before(site, call, resets, setters)):
            yield Patch(call, f"torch.{word}", gap)


def _sets_back(site: Site, call: cst.Call) -> bool:
    getter = SETTERS[site.spelled(call.func)]
    makers = [symbol.by for symbol in site.resolve(call.args[0].value) if isinstance(symbol, Made)]
    return any(word_of(maker) == getter for maker in makers)
