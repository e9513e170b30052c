"""Whether a spawned worker could receive what a DataLoader sends it.

Only pickle ever loads anything: `dill.loads` truncates files that are open for writing.
"""

from __future__ import annotations

import importlib
import io
import itertools
import pickle
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from ..events.log import EventLog
from ..events.resources import Unpicklable
from ..inspection.bytecode import definition_of
from ..inspection.reach import Held, is_a, is_array, is_users
from ..inspection.syntax import is_under_main_guard
from ..origins import USER, message_of

_SENT = ("dataset", "collate_fn", "worker_init_fn")
_SHARED = [f"multiprocessing.{name}" for name in ("sharedctypes", "synchronize", "queues", "connection", "managers")]
_SAMPLED_ITEMS = 200


class _NotLoadable(Exception):
    pass


def try_pickling(loader: Any, log: EventLog) -> None:
    for name in _SENT:
        for held, error in itertools.islice(_culprits(Held(name, getattr(loader, name), None, ""), set()), 5):
            loads = isinstance(error, _NotLoadable)
            is_code = loads or type(held.value) is FunctionType or "<locals>" in type(held.value).__qualname__
            lines = tuple(filter(None, (definition_of(held.value) if is_code else None, *held.lines(()))))
            log.write(
                Unpicklable(
                    holder=held.path,
                    error=str(error) if loads else f"{type(error).__name__}: {message_of(error)}",
                    dill="" if loads else _dill_verdict(held.value),
                    lines=lines,
                    is_users=any(each.origin == USER for each in lines)
                    or (is_users(held.owner) if held.owner is not None else not lines),
                    loads=loads,
                )
            )


class _Sink:
    def write(self, data: Any) -> None:
        pass


def _failure(value: Any) -> Exception | None:
    kept: list[Any] = []

    class Pickler(sys.modules["multiprocessing.reduction"].ForkingPickler):  # type: ignore[misc]
        def persistent_id(self, each: Any) -> Any:
            # These reach a spawned worker by their own means, although `pickle.dumps` refuses some of them.
            is_shared = type(each).__module__ in _SHARED or any(
                is_a(each, "ctypes", name) for name in ("Array", "_SimpleCData")
            )
            is_plain_array = is_array(each) and not getattr(each.dtype, "hasobject", False)
            sample: list[Any] = []
            if type(each) in (list, tuple, set, dict) and len(each) > _SAMPLED_ITEMS:
                sample += itertools.islice(each.values() if type(each) is dict else each, _SAMPLED_ITEMS)
            elif not (is_shared or is_plain_array or is_a(each, "pyarrow", "Table")):
                return None
            kept.append(each)
            return len(kept) - 1, sample

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return kept[reference[0]]

        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            written = definition_of(found) if module == "__main__" else None
            if written and is_under_main_guard(written.path, written.line):
                raise AttributeError(f"`{name}` is defined under the script's `__main__` guard, which a worker skips")
            return found

    stream = io.BytesIO()
    try:
        Pickler(stream).dump(value)
    except Exception as error:
        return error
    try:
        stream.seek(0)
        Unpickler(stream).load()
    except Exception as error:
        return _NotLoadable(f"{type(error).__name__}: {message_of(error)}")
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
