"""The tracer for this interpreter."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from .by_monitoring import MonitoringTracer
from .by_settrace import SettraceTracer
from .tracer import Tracer


def make_tracer(on_failure: Callable[[Callable[..., Any], Exception], None]) -> Tracer:
    return MonitoringTracer(on_failure) if sys.version_info >= (3, 12) else SettraceTracer(on_failure)


def hide_from_dynamo(eval_frame: Any) -> None:
    """torch.compile takes every frame that starts inside a compiled function for part of the model, ours too."""
    package = __name__.rsplit(".", 2)[0] + "."
    for name, module in list(sys.modules.items()):
        if name.startswith(package):
            for code in _codes_in(vars(module), name):
                eval_frame.skip_code(code)


def _codes_in(namespace: Any, module: str) -> Iterator[CodeType]:
    for value in list(namespace.values()):
        inner = value.fget if isinstance(value, property) else getattr(value, "__wrapped__", value)
        if isinstance(inner, FunctionType) and inner.__module__ == module:
            yield from _with_nested(inner.__code__)
        elif isinstance(value, type) and value.__module__ == module:
            yield from _codes_in(vars(value), module)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
