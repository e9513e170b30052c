"""The list of files that a suspended stream is going through."""

from __future__ import annotations

import gc
import os
from types import GeneratorType
from typing import Any

from .. import shared_flags
from ..events.base import Reader
from ..events.samples import EndlessLoop, Source
from ..inspection.reach import attributes_of
from ..inspection.syntax import is_in_endless_loop
from ..session import Session
from .recorder import Recorder
from .walk import Rows

_MAX_SHARDS, _MAX_STEPS = 100_000, 400
_SEQUENCE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())))


def record_shards(session: Session, stream: Any, reader: Reader, number: int) -> None:
    names, is_endless = shards_in_progress(stream)
    if is_endless:
        note_endless(session, reader)
    if names:
        recorder = Recorder(session, Source.SHARDS, reader, number)
        recorder.add(Rows(len(names), {}), files=names)
        recorder.write(ended=True)


def note_endless(session: Session, reader: Reader) -> None:
    session.flags[shared_flags.ENDLESS] = 1
    session.log.write(EndlessLoop(reader=reader))


def shards_in_progress(stream: Any) -> tuple[list[str], bool]:
    """The names, if exactly one list of files is in use, and whether the stream has no end."""
    found: list[list[str]] = []
    pending, seen, endless = [stream], set[int](), False
    while pending and len(seen) < _MAX_STEPS:
        if id(iterator := pending.pop()) in seen:
            continue
        seen.add(id(iterator))
        if type(iterator) in _SEQUENCE_ITERATORS:
            found += filter(None, map(_file_names, gc.get_referents(iterator)))
            continue
        if isinstance(iterator, GeneratorType) and iterator.gi_frame:
            endless |= is_in_endless_loop(iterator.gi_frame)
        endless |= type(iterator).__name__ == "cycle"
        parts = [*gc.get_referents(iterator), *attributes_of(iterator).values()]
        parts += [each for part in parts if type(part).__name__ == "frame" for each in gc.get_referents(part)]
        pending += [each for each in parts if hasattr(type(each), "__next__")]
    return found[0] if len(found) == 1 else [], endless


def _file_names(items: Any) -> list[str]:
    if not isinstance(items, (list, tuple)) or not 0 < len(items) <= _MAX_SHARDS:
        return []
    values = (each.get("url") if type(each) is dict else each for each in items)
    names = [str(each) for each in values if isinstance(each, (str, os.PathLike))]
    is_file = len(names) == len(items) and ("://" in names[0] or os.path.exists(names[0]))
    return names if is_file else []
