from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.handlers import Handler, handlers_in
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.roles import data_path_entry
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.rule import Hit, rule

_ENDS = {"StopIteration", "StopAsyncIteration"}
_REAL_ERRORS = {"RuntimeError", "OSError", "IOError", "ValueError", "TypeError", "Exception", "BaseException"}


@rule(
    "LA202",
    "swallowed-error",
    trigger=Trigger.DATA_PATH_HANDLER,
    confirmed_by="swallowed-exception",
    remedy="catch only the errors that you expect, and log or count each one",
)
def swallowed_error(site: Site) -> Iterator[Hit]:
    """An error on the data path is swallowed.

    Samples are dropped or replaced without a word, or a crash looks like the end of the data. The data path is
    `__getitem__`, `__iter__`, `__next__`, collate functions, generators, and what they call directly.

    Example:
        class Crops:
            def __getitem__(self, index):
                try:
                    return self.read(index)
                except Exception:
                    return self.blank

    Instead:
        import logging

        class Crops:
            def __getitem__(self, index):
                try:
                    return self.read(index)
                except OSError:
                    logging.exception("sample %d is unreadable", index)
                    return self.blank

    Quiet for clean-up, probes, handler callbacks, errors that are logged or forwarded, and a fallback that gives the
    same input to another routine.
    """
    for handler in handlers_in(site):
        fault = _fault(handler)
        entry = fault and data_path_entry(site.names, site.scope)
        if fault and entry:
            path = entry.source.path
            related = [] if entry is site.scope else [Place(path, entry.line, f"called from `{entry.qualified_name}`")]
            yield Hit(handler.node, fault[0], related, remedy=fault[1])


def _fault(handler: Handler) -> tuple[str, str | None] | None:
    ends_too = handler.caught & _ENDS or (
        handler.is_broad and handler.advances_iterator and not handler.caught_before & _ENDS
    )
    if handler.is_silent and ends_too and handler.caught & _REAL_ERRORS:
        return (
            "a real error is taken for the end of the data, which is cut short silently",
            "catch `StopIteration` alone",
        )
    if handler.is_broad and ends_too and _loops_for_ever(handler):
        return (
            "this also catches `StopIteration`, so the loop never ends",
            "handle `StopIteration` first, and stop there",
        )
    if (
        handler.is_broad
        and handler.is_silent
        and not (handler.only_cleans_up or handler.only_probes or handler.falls_back)
    ):
        return "any error here is swallowed, so samples can be dropped or replaced without a word", None
    return None


def _loops_for_ever(handler: Handler) -> bool:
    loop = handler.site.enclosing(handler.statement, cst.While, cst.For)
    endless = isinstance(loop, cst.While) and handler.site.code(loop.test) in ("True", "1")
    return endless and not handler.has(cst.Raise, cst.Return, cst.Break, cst.Assign, cst.Yield)
