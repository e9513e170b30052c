"""Audit a function that returns a batch or yields them, as a loader."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from .. import notebooks
from ..events.run import LoaderFacts
from ..families.family import Audit, audited
from ..inspection.bytecode import definition_of
from ..inspection.description import gradients_are_on
from ..inspection.reach import attributes_of
from ..inspection.samplers import draws_at_random
from ..origins import Stack, stack_of, users_of
from ..passes.epoch import Epoch
from ..session import HOOKS
from ..targets import module_name
from ..tracing.tracer import Function, Tracer
from .redirection import copy_of, is_redirected, redirect

_PLAIN = (int, float, str, bool, type(None))
_NESTED = "<locals>"


class Call(NamedTuple):
    arguments: Sequence[Any]
    with_gradients: bool
    caller: Stack


class _Feed:
    """One object's, or one split's, run of calls."""

    def __init__(self, owner: Any, made: Stack) -> None:
        self.made = made
        self.epoch: Epoch | None = None
        self._owner: weakref.ref[Any] | None = None
        with contextlib.suppress(TypeError):
            self._owner = weakref.ref(owner)
        self.inputs: list[Any] | None = None
        """The arguments and the outer variables, and `state` the owner's attributes, as the last call left them."""
        self.state: dict[str, Any] | None = None

    def is_of(self, owner: Any) -> bool:
        return self._owner is None or self._owner() is owner


class Source:
    def __init__(self, audit: Audit, function: FunctionType, thread: int | None = None) -> None:
        """With a `thread`, calls in others are the inner stages of a pipeline."""
        self._audit, self._function, self._thread = audit, copy_of(function), thread
        self._written = inspect.unwrap(self._function)
        self._is_method = self._written.__code__.co_varnames[:1] == ("self",)
        self._is_generator = inspect.isgeneratorfunction(self._written)
        self._feeds: dict[tuple[int, str, bool], _Feed] = {}
        redirect(function, self._call)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        audit, fetch = self._audit, functools.partial(self._function, *args, **kwargs)
        if audit.is_nested or self._thread not in (None, threading.get_ident()):
            return fetch()
        arguments, feed = (*args, *kwargs.values()), None
        with audit.session.own_work(HOOKS):
            feed = self._feed_for(Call(arguments, gradients_are_on(), ()))
        if feed is None or feed.epoch is None:
            return fetch()
        if self._is_generator:
            return audited(audit, feed.epoch, fetch())
        batch = audit.next(feed.epoch, fetch)
        feed.inputs, feed.state = self._inputs(arguments), self._state(arguments)
        return batch

    def adopt(self, call: Call, batch: Any) -> None:
        """A call that was made before the function was known for a source."""
        if epoch := self._feed_for(call).epoch:
            self._audit.next(epoch, lambda: batch)

    def _feed_for(self, call: Call) -> _Feed:
        # get_batch("train") and get_batch("val") are two loaders, and so is the first where it is only evaluated on.
        label = next((repr(each) for each in call.arguments if isinstance(each, str) and each.isalpha()), "")
        owner = call.arguments[0] if self._is_method and call.arguments else None
        name = id(owner), label, call.with_gradients
        feed = self._feeds.get(name)
        if feed is None or not feed.is_of(owner):
            made = tuple(filter(None, [definition_of(self._written)]))
            if self._is_method:
                caller = call.caller or stack_of(sys._getframe())
                made += users_of(caller) or caller
            feed = self._feeds[name] = _Feed(owner, made)
        was_reset = feed.state is not None and feed.state != self._state(call.arguments)
        if feed.epoch is None or feed.epoch.has_ended or was_reset or self._is_generator:
            feed.epoch, feed.state = self._begin_epoch(feed.made, label, call.with_gradients), None
        elif feed.inputs is not None and not all(map(_is_same, feed.inputs, self._inputs(call.arguments))):
            feed.epoch.can_draw_ahead = False  # The loop says which batch it wants, as by the number of its step.
        return feed

    def _begin_epoch(self, made: Stack, label: str, with_gradients: bool) -> Epoch:
        kind = source = f"{self._written.__qualname__.rpartition(_NESTED + '.')[2]}({label})"
        if not with_gradients:
            kind += " without gradients"
        code = self._written.__code__
        may_end = self._is_generator or code.co_name == "__next__"
        facts = LoaderFacts(
            "function", kind, may_end=may_end, draws=not may_end and draws_at_random(code), source=source
        )
        places = " ".join(f"{frame.path}:{frame.line}" for frame in made)
        return self._audit.begin_epoch(f"{places} {kind}", made, facts)

    def _inputs(self, arguments: Sequence[Any]) -> list[Any]:
        function = self._written
        outer = [function.__globals__.get(name) for name in function.__code__.co_names]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                outer.append(cell.cell_contents)
        return [*arguments[self._is_method :], *(each if type(each) in _PLAIN else None for each in outer)]

    def _state(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """Of an object of the user's. An iterator has an end of its own, and threads that may change it."""
        if not (self._is_method and arguments) or self._written.__name__ == "__next__":
            return {}
        used = self._written.__code__.co_names
        return {name: each for name, each in attributes_of(arguments[0]).items() if name in used and type(each) is int}


def _is_same(before: Any, now: Any) -> bool:
    return before is now or (type(before) in _PLAIN and type(now) is type(before) and before == now)


def hook_source(spec: str, audit: Audit, tracer: Tracer) -> None:
    """`spec` is `module:name` or `file.py:name`, with the name as `__qualname__` has it."""
    location, _, qualified = spec.rpartition(":")
    module = module_name(location, audit.session.plan.root)[0]
    enclosing, _, dotted = qualified.rpartition(f".{_NESTED}.")
    file = "" if module == "__main__" else module.rpartition(".")[2]
    if location.endswith(notebooks.SUFFIX):
        file = os.path.basename(location).removesuffix(notebooks.SUFFIX)

    def hook(namespace: Any) -> None:
        first, *rest = dotted.split(".")
        inner: Callable[[Any, str], Any] = lambda holder, name: inspect.getattr_static(holder, name, None)  # noqa: E731
        function = functools.reduce(inner, rest, namespace.get(first))
        function = getattr(function, "__func__", function)
        if inspect.isfunction(function) and not is_redirected(function):
            Source(audit, function)

    def line_runs(frame: FrameType, function: Function, count: int) -> None:
        # A script is never imported, and a function defines its own. So these are hooked on a line after their `def`.
        code = function.code
        if enclosing:
            is_defining = code.co_name == enclosing.rpartition(".")[2]
        else:
            is_defining = count == 1 and code.co_name == "<module>" and frame.f_globals["__name__"] == "__main__"
        if is_defining and code.co_filename.rpartition(".")[0].endswith(file):
            hook(frame.f_locals)

    if not enclosing:
        audit.session.imports.hook(module, lambda imported: hook(vars(imported)))
    tracer.on_user_line.append(line_runs)
