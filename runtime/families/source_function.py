"""A function that `--source` names, which returns a batch or yields them."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..events.run import LoaderFacts
from ..inspection.bytecode import definition_of
from ..passes.epoch import Epoch
from ..session import HOOKS
from ..targets import module_name
from ..tracing.tracer import Function, Tracer
from .family import Audit, audited


def hook_source(spec: str, audit: Audit, tracer: Tracer) -> None:
    location, _, dotted = spec.rpartition(":")
    name = module_name(location, audit.session.plan.root)[0]
    *owners, attribute = dotted.split(".")
    file = "" if name == "__main__" else name.rpartition(".")[2] + ".py"

    def wrap(module: Any) -> None:
        holder = functools.reduce(lambda owner, part: getattr(owner, part, None), owners, module)
        function = inspect.getattr_static(holder, attribute, None)
        if inspect.isfunction(function) and not hasattr(function, "_loadaudit_source"):
            setattr(holder, attribute, _measured(audit, function))

    def script_goes_on(frame: FrameType, function: Function, count: int) -> None:
        # The script itself is never imported, so its function is wrapped on the line after its definition.
        is_script = count == 1 and function.code.co_name == "<module>" and frame.f_globals["__name__"] == "__main__"
        if is_script and function.code.co_filename.endswith(file):
            wrap(sys.modules["__main__"])

    audit.session.imports.hook(name, wrap)
    tracer.on_user_line.append(script_goes_on)


def _measured(audit: Audit, function: Callable[..., Any]) -> Callable[..., Any]:
    epochs: dict[str, Epoch] = {}

    def begin(label: str) -> Epoch | None:
        with audit.session.own_work(HOOKS):
            facts = LoaderFacts("function", f"{function.__qualname__}({label})")
            made = tuple(filter(None, [definition_of(inspect.unwrap(function))]))
            return audit.begin_epoch(f"{function.__module__} {facts.kind}", made, facts)
        return None

    @functools.wraps(function)
    def measured(*args: Any, **kwargs: Any) -> Any:
        if audit.is_nested:
            return function(*args, **kwargs)
        # get_batch("train") and get_batch("val") are two loaders.
        label = next((repr(each) for each in (*args, *kwargs.values()) if isinstance(each, str) and each.isalpha()), "")
        is_generator, epoch = inspect.isgeneratorfunction(function), epochs.get(label)
        if is_generator or epoch is None or epoch.has_ended:
            epoch = begin(label)
        if epoch is None:
            return function(*args, **kwargs)
        if is_generator:
            return audited(audit, epoch, function(*args, **kwargs))
        epochs[label] = epoch
        return audit.next(epoch, lambda: function(*args, **kwargs))

    measured._loadaudit_source = True  # type: ignore[attr-defined]
    return measured
