"""Make a function call something else, for every name under which the program already holds it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

_PLACEHOLDER = "the replacement"
# A function takes only code with as many free variables as its own.
_TEMPLATE = """
def enclosing({names}):
    def redirected(*_arguments, **_named):
        if False:
            ({names})
        return "{placeholder}".__call__(*_arguments, **_named)
"""


def copy_of(function: FunctionType) -> FunctionType:
    """It goes on doing what the function does now."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    vars(copy).update(vars(function))
    return copy


def redirect(function: FunctionType, replacement: Callable[..., Any]) -> None:
    text = _TEMPLATE.format(names=", ".join(function.__code__.co_freevars), placeholder=_PLACEHOLDER)
    code = _inner_code(_inner_code(compile(text, __file__, "exec")))
    constants = tuple(replacement if each == _PLACEHOLDER else each for each in code.co_consts)
    vars(function)["__wrapped__"] = copy_of(function)  # For `inspect.signature`.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Of giving a generator function the code of a plain one.
        function.__code__ = code.replace(co_consts=constants)


def is_redirected(function: FunctionType) -> bool:
    return function.__code__.co_filename == __file__


def _inner_code(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
