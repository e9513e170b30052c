"""Every code that a report can hold: the static rules, and the runtime checks."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from loadaudit.auditor.catalogue.checks import RUNTIME_CHECKS
from loadaudit.auditor.errors import Refusal


@dataclass(frozen=True)
class Entry:
    code: str
    name: str
    severity: str
    remedy: str
    manual: str
    check: str | None = None
    """The runtime check that confirms it, or that it is."""

    @property
    def summary(self) -> str:
        return " ".join(self.manual.split("\n\n")[0].split())


_NOT_ANALYSED = """A file was not analysed.

    It has a syntax error, cannot be decoded or read, or is past a limit: 10 MB, 500 links in one chain, or 100 levels
    of brackets. A file that takes more than its budget of steps keeps the findings made until then, and this one names
    the rules that did not finish. The other files are still checked. `--select` does not switch this off, and
    `--ignore LA001` moves the file to the list of what was not checked.
    """
_UNUSED_SUPPRESSION = """A suppression comment has no effect.

    Nothing on its statement has that code, the code does not exist, or the comment names no code. A stale comment
    would hide the next real finding there. Suppressions of runtime checks are never reported as unused.
    """


@cache
def static_entries() -> dict[str, Entry]:
    from loadaudit.rules.registry import RULES

    found = [
        Entry("LA001", "not-analysed", "error", "fix the file, or exclude it", inspect.cleandoc(_NOT_ANALYSED)),
        Entry("LA002", "unused-suppression", "warning", "remove or correct it", inspect.cleandoc(_UNUSED_SUPPRESSION)),
        *(Entry(each.code, each.name, each.severity, each.remedy, each.manual, each.confirmed_by) for each in RULES),
    ]
    return {entry.code: entry for entry in sorted(found, key=lambda entry: entry.code)}


@cache
def entries() -> dict[str, Entry]:
    return static_entries() | {each.code: runtime_entry(each.name) for each in RUNTIME_CHECKS}


def runtime_entry(name: str) -> Entry:
    code, _, severity, remedy, manual = next(each for each in RUNTIME_CHECKS if each.name == name)
    return Entry(code, name, severity, remedy, inspect.cleandoc(manual), name)


def codes_for(selector: str) -> set[str]:
    """The codes that a code, a prefix of one, a name or ALL stands for."""
    if selector in static_entries():
        return {selector}
    prefix = "LA" if selector.upper() == "ALL" else selector.upper()
    return {
        code
        for code, entry in entries().items()
        if selector == entry.name or (prefix[:2] == "LA" and code.startswith(prefix))
    }


def expand(selectors: Iterable[str], origin: str) -> frozenset[str]:
    found: set[str] = set()
    for selector in selectors:
        if not (codes := codes_for(selector)):
            raise Refusal(f"unknown code `{selector}` in {origin}; `loadaudit rule` lists them")
        found |= codes
    return frozenset(found)
