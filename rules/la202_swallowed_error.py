from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.errors.data_path import data_path_entry
from loadaudit.rules.errors.handlers import Handler, handlers_in
from loadaudit.rules.errors.restarts import takes_error_for_end_of_epoch
from loadaudit.rules.errors.stakes import guards_effect, guards_result, is_made_up_for
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope

_ADVANCING_WORDS = (knowledge.ADVANCES | knowledge.OLD_ADVANCES).words
_SWALLOWED = "any error here is swallowed, so samples can be dropped or replaced without a word", None
_TAKEN_FOR_END = (
    "a real error is taken for the end of the data, which is cut short silently",
    "catch `StopIteration` alone",
)
_NEVER_ENDS = (
    "this also catches `StopIteration`, so the loop never ends",
    "handle `StopIteration` first, and stop there",
)


@rule(
    "LA202",
    "swallowed-error",
    confirmed_by="swallowed-exception",
    remedy="catch only the errors that you expect, and log or count each one",
)
def swallowed_error(model: Model, module: Scope) -> Iterator[Hit]:
    """An error on the data path is swallowed.

    Samples are dropped or replaced without a word, or a crash looks like the end of the data. The data path is
    `__getitem__`, `__iter__`, `__next__`, collate functions, generators, and the helpers and transforms whose results
    go into their samples. A log or a `raise` under a flag that is off by default does not count. In a training loop,
    the rule reports a catch-all around `next(batches)`, which is meant for the end of an epoch.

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

    Quiet where no sample passes through the guarded code, as in clean-up and probes; for errors that are logged,
    counted or forwarded; for a fallback that gives the same input to another routine; and for a `None` that the caller
    rejects.
    """
    for handler in handlers_in(model, module):
        scope = handler.scope
        if handler.always_raises:
            continue
        if hit := _on_data_path(model, handler):
            yield hit
        elif scope.mentions(*_ADVANCING_WORDS) and takes_error_for_end_of_epoch(handler):
            yield Hit(scope, handler.node, _TAKEN_FOR_END[0], remedy=_TAKEN_FOR_END[1])


def _on_data_path(model: Model, handler: Handler) -> Hit | None:
    scope = handler.scope
    if not scope.is_function or not handler.caught & knowledge.REAL_ERRORS:
        return None
    if not (handler.is_broad or handler.caught & knowledge.END_OF_DATA):
        return None
    # What the function itself shows is asked first. Flags and callers may lie in other files.
    by_result = guards_result(handler)
    if not (by_result or guards_effect(handler)) or not (fault := _fault(handler)):
        return None
    entry = data_path_entry(model, scope, True) if by_result else None
    entry = entry or (data_path_entry(model, scope, False) if guards_effect(handler) else None)
    if not entry or (fault is _SWALLOWED and is_made_up_for(handler)):
        return None
    related = [] if entry is scope else [place(entry, entry.node, f"called from `{entry.qualified_name}`")]
    return Hit(scope, handler.node, fault[0], related, remedy=fault[1])


def _fault(handler: Handler) -> tuple[str, str | None] | None:
    ends_too = handler.caught & knowledge.END_OF_DATA or (
        handler.is_broad and not handler.caught_before & knowledge.END_OF_DATA and handler.advances_iterator
    )
    if ends_too and handler.is_silent:
        return _TAKEN_FOR_END
    if ends_too and handler.is_broad and handler.loops_for_ever:
        return _NEVER_ENDS
    return _SWALLOWED if handler.is_broad and handler.is_silent else None
