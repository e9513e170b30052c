"""Which classes an `except` clause catches, however they are named."""

from __future__ import annotations

import ast

from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.containers import is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import ANY_NAME, Frame, Value


def caught_by(model: Model, written: ast.expr | None, frame: Frame) -> set[str]:
    """The library names of the classes. The project's own, and those that cannot be resolved, are ANY_NAME."""
    if written is None:
        return {"BaseException"}
    if isinstance(written, ast.Starred):
        written = written.value
    return {name for value in model.values(written, frame) for name in _names(model, value, 4)}


def _names(model: Model, value: Value, depth: int) -> set[str]:
    found: set[str] = set()
    for each in origins(model, [value]):
        if depth and is_container(each):
            found.update(*(_names(model, item, depth - 1) for item in model.items(each)))
        else:
            found.add(each if isinstance(each, str) else ANY_NAME)
    return found
