"""Find the function or generator whose results reach the model, where no loader object feeds it.

The user's functions, and the iterators of libraries, are watched as they return arrays. One whose fresh result has
fitted the model's input twice is a source. A function is audited from then on, along with its calls so far. A running
generator cannot be wrapped, so the command has to be started again for one.
"""

from __future__ import annotations

import gc
import inspect
import itertools
import threading
from collections import Counter, defaultdict
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, NoReturn, Protocol

from ..events.run import SourceFound
from ..families.family import Audit
from ..inspection.description import gradients_are_on
from ..inspection.reach import is_a, is_array
from ..inspection.syntax import qualified_name_at
from ..origins import USER, locate, stack_of
from ..samples.walk import fields_of
from ..session import HOOKS
from ..tracing.model_calls import ModelCalls
from ..tracing.tracer import OnReturn, Tracer
from .functions import Call, Source

_CONFIRMATIONS = 2
_MOST_MODEL_CALLS = 400
_MOST_CALLS = 2000
"""Of one function between two calls of the model. One that is called more often works on single samples."""
_KEPT_CALLS, _KEPT_BYTES = 64, 2**28
_ITERATING = ("__next__", "__iter__")


class _Result(NamedTuple):
    code: CodeType
    module: str
    call: Call
    value: Any
    arrays: list[Any]
    began: int
    """Its place among the calls."""
    origin: _Result | None
    """The result that it was made from, where the function only transforms a batch."""


class Driver(Audit, Protocol):
    @property
    def batches(self) -> int:
        """All that the audited loaders have delivered."""

    @property
    def trains_on_a_loader(self) -> bool: ...

    @property
    def reads_a_loader(self) -> bool: ...

    def start_again(self) -> NoReturn: ...


class Discovery:
    def __init__(self, audit: Driver, tracer: Tracer, model_calls: ModelCalls) -> None:
        self._audit, self._tracer, self._model_calls = audit, tracer, model_calls
        self._numbers = itertools.count()
        self._calls: Counter[CodeType] = Counter()
        self._fresh: list[_Result] = []
        """Those since the model was last called."""
        self._kept: dict[CodeType, list[_Result]] = defaultdict(list)
        self._kept_bytes = 0
        self._fits: Counter[CodeType] = Counter()
        self._sources: set[CodeType] = set()
        self._drawn_before = 0
        tracer.on_any_call(_may_be_a_source, self._called)
        model_calls.listeners.append(self._model_called)

    @property
    def _is_over(self) -> bool:
        audit = self._audit
        return self._model_calls.count > _MOST_MODEL_CALLS or audit.trains_on_a_loader or audit.reads_a_loader

    def _called(self, frame: FrameType) -> OnReturn | None:
        if self._audit.session.serves_loader or self._audit.trains_on_a_loader:
            self._tracer.remove_broad_hook(self._called)
            self._forget()
            return None
        code = frame.f_code
        if self._calls[code] > _MOST_CALLS or threading.current_thread() is not threading.main_thread():
            return None
        if self._audit.is_nested or self._is_over or code in self._sources or self._model_calls.is_inside(frame):
            return None
        self._calls[code] += 1
        began, model_calls = next(self._numbers), self._model_calls.count
        arguments = [] if code.co_flags & inspect.CO_GENERATOR else _arguments_of(frame)

        def returned(frame: FrameType, value: Any) -> None:
            if value is not None and self._model_calls.count == model_calls:
                self._note(frame, arguments, value, began)

        return returned

    def _note(self, frame: FrameType, arguments: list[Any], value: Any, began: int) -> None:
        arrays = _arrays_in(value)
        size = sum(each.nbytes for each in arrays)
        if not arrays or any(getattr(each, "requires_grad", False) for each in arrays) or size > _KEPT_BYTES:
            return
        self._fresh = [each for each in self._fresh[-_KEPT_CALLS:] if each.began < began]  # It has called the later.
        given = [each for each in _arrays_in(arguments) if each.ndim > 1]  # One row of numbers may be the indices.
        origin = self._best_fit(given[0]) if given else None
        call = Call(arguments, gradients_are_on(), stack_of(frame.f_back))
        result = _Result(frame.f_code, frame.f_globals.get("__name__", ""), call, value, arrays, began, origin)
        self._fresh.append(result)
        if len(self._kept[result.code]) < _KEPT_CALLS and self._kept_bytes + size <= _KEPT_BYTES and not origin:
            self._kept[result.code].append(result)
            self._kept_bytes += size

    def _best_fit(self, array: Any) -> _Result | None:
        """The result that the array is most likely from. Of equal ones, the earliest is taken."""
        best = max(self._fresh, key=lambda each: max(_fit(array, own) for own in each.arrays), default=None)
        if best is None or not any(_fit(array, own) for own in best.arrays):
            return None
        return best.origin or best

    def _model_called(self, model: str, inputs: dict[str, Any]) -> None:
        if self._is_over:
            self._forget()
            return
        arrays = _arrays_in(list(inputs.values()))
        # Where a known source has just delivered, whatever else has returned only prepares its batch.
        drawn, self._drawn_before = self._audit.batches - self._drawn_before, self._audit.batches
        result = self._best_fit(arrays[0]) if arrays and not drawn else None
        self._fresh = []
        self._calls.clear()
        if result is None:
            return
        self._fits[result.code] += 1
        if self._fits[result.code] >= _CONFIRMATIONS:
            with self._audit.session.own_work(HOOKS):
                self._adopt(result)
            self._drawn_before = self._audit.batches

    def _adopt(self, result: _Result) -> None:
        code, earlier = result.code, self._kept[result.code]
        self._sources.add(code)
        self._forget()
        path, origin = locate(code.co_filename)
        name = qualified_name_at(code.co_filename, code.co_firstlineno)
        is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self._audit.session.log.write(SourceFound(f"{path if origin == USER else result.module}:{name}", is_generator))
        if is_generator:
            if not self._audit.batches:
                self._audit.start_again()
            return
        functions = [each for each in gc.get_referrers(code) if type(each) is FunctionType]
        sources = [Source(self._audit, each, threading.get_ident()) for each in functions]
        for each in earlier if sources else ():
            sources[0].adopt(each.call, each.value)

    def _forget(self) -> None:
        self._fresh, self._kept, self._kept_bytes = [], defaultdict(list), 0


def _may_be_a_source(code: CodeType, origin: str) -> bool:
    if code.co_name.startswith("<") or not code.co_flags & inspect.CO_OPTIMIZED:
        return False
    if origin == USER:
        return code.co_name in (*_ITERATING, "__call__") or not code.co_name.startswith("__")
    return code.co_name in _ITERATING


def _arguments_of(frame: FrameType) -> list[Any]:
    code, own = frame.f_code, frame.f_locals
    return [own.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]


def _arrays_in(value: Any) -> list[Any]:
    """Those in its containers. Of other objects only a batch's own class is opened, which has no methods to call."""
    found = []
    for part in value if isinstance(value, (list, tuple)) and len(value) <= _KEPT_CALLS else [value]:
        if callable(part) or hasattr(type(part), "__next__"):
            continue
        for _, field in itertools.islice(fields_of(part), _KEPT_CALLS):
            items = field[:1] if isinstance(field, list) else [field]
            found += [each for each in items if is_array(each) and each.ndim and _is_dense(each)]
    return found


def _is_dense(array: Any) -> bool:
    return not is_a(array, "torch", "Tensor") or not (array.is_nested or array.is_sparse)


def _fit(array: Any, result: Any) -> int:
    """How plainly the array comes from the result, through a copy to a device, a cast or a slice of each row."""
    if array is result:
        return 3
    if tuple(array.shape) == tuple(result.shape):
        return 2
    return int(len(array) == len(result) and result.ndim > 1)
