"""Whether a spawned worker could receive what a DataLoader sends it.

The attempt runs in a throwaway fork, because `__getstate__` may change the dataset. Nothing is ever unpickled:
`dill.loads` truncates files that are open for writing.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import itertools
import os
import select
import signal
import sys
import warnings
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from ..inspection.bytecode import definition_of
from ..inspection.reach import Held, is_a
from ..origins import message_of
from .probe import Probe

_SENT = ("dataset", "collate_fn", "worker_init_fn")
_SHARED = [f"multiprocessing.{name}" for name in ("sharedctypes", "synchronize", "queues", "connection", "managers")]
_SAMPLED_ITEMS = 200
_PATIENCE = 10


class Pickling(Probe):
    checks = ("unpicklable",)

    def install(self) -> None:
        self._tried: set[object] = set()

    def loader_starts(self, loader: Any) -> None:
        context, made = loader.multiprocessing_context, self.suite.births.of(loader)
        key = made, type(loader.dataset)
        if not loader.num_workers or key in self._tried or (context and context.get_start_method() == "fork"):
            return
        self._tried.add(key)
        ours, theirs = os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pid = os.fork()
        if pid == 0:
            try:
                self._try(loader, made)
                os.write(theirs, b"!")
            finally:
                os._exit(0)
        os.close(theirs)
        answered = select.select([ours], [], [], _PATIENCE)[0] and os.read(ours, 1)
        os.close(ours)
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
        if not answered:
            self.log.write(
                "skipped", check="unpicklable", reason=f"pickling the dataset crashed or took over {_PATIENCE} s"
            )

    def _try(self, loader: Any, made: Any) -> None:
        self.tracer.active = False
        for name in _SENT:
            for held, error in itertools.islice(_culprits(Held(name, getattr(loader, name), None, ""), set()), 5):
                is_code = type(held.value) is FunctionType or "<locals>" in type(held.value).__qualname__
                written = [definition_of(held.value)] if is_code else []
                self.log.write(
                    "unpicklable",
                    holder=held.path,
                    type=type(held.value).__name__,
                    error=f"{type(error).__name__}: {message_of(error)}",
                    dill=_dill_verdict(held.value),
                    lines=[each for each in (*written, *held.lines(())) if each],
                    made=made,
                )


class _Sink:
    def write(self, data: Any) -> None:
        pass


def _failure(value: Any) -> Exception | None:
    class Pickler(sys.modules["multiprocessing.reduction"].ForkingPickler):  # type: ignore[misc]
        def persistent_id(self, each: Any) -> Any:
            # These reach a spawned worker by their own means, although `pickle.dumps` refuses some of them.
            is_shared = (
                type(each).__module__ in _SHARED
                or is_a(each, "ctypes", "Array")
                or is_a(each, "ctypes", "_SimpleCData")
            )
            is_array = is_a(each, "torch", "Tensor") or (is_a(each, "numpy", "ndarray") and not each.dtype.hasobject)
            if is_shared or is_array or is_a(each, "pyarrow", "Table"):
                return 0
            if type(each) in (list, tuple, set, dict) and len(each) > _SAMPLED_ITEMS:
                return list(itertools.islice(each.values() if type(each) is dict else each, _SAMPLED_ITEMS))
            return None

    try:
        Pickler(_Sink()).dump(value)
    except Exception as error:
        return error
    return None


def _culprits(held: Held, seen: set[int]) -> Iterator[tuple[Held, Exception]]:
    """The innermost parts that fail, following what pickle would send."""
    if id(held.value) in seen or not (error := _failure(held.value)):
        return
    seen.add(id(held.value))
    found = False
    for part in _sent_parts(held):
        for culprit in _culprits(part, seen):
            found = True
            yield culprit
    if not found and not any(id(part.value) in seen for part in _sent_parts(held)):
        yield held, error


def _sent_parts(held: Held) -> list[Held]:
    value = held.value
    if isinstance(value, (list, tuple, set, dict)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = [
            held._replace(path=f"{held.path}[{key!r}]", value=item)
            for key, item in itertools.islice(items, _SAMPLED_ITEMS)
        ]
        return next(([part] for part in parts if _failure(part.value)), [])
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # loadaudit: ignore[LA202] the object itself is then the culprit, and is reported
        return []
    arguments, state = reduced[1], reduced[2] if len(reduced) > 2 else None
    if isinstance(state, dict):
        return [Held(f"{held.path}.{name}", item, value, str(name)) for name, item in state.items()]
    return (
        [held._replace(value=item) for item in (*arguments, state) if not isinstance(item, type)]
        if isinstance(arguments, tuple)
        else []
    )


def _dill_verdict(value: Any) -> str:
    if isinstance(value, io.IOBase):
        return "dill is no way out: it opens the file again by name, and truncates one that is open for writing"
    try:
        dill = importlib.import_module("dill")
    except ImportError:
        return "dill is not installed here, so it was not tried"
    try:
        dill.dump(value, _Sink(), recurse=True)
    except Exception:
        return "dill cannot send it either"
    return "dill could send it"
