"""The values that pass through a fetch, by where they pass. One of them is the sample before its augmentation."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..contents.arrays import is_image_object, shape_of
from ..contents.forms import has_image_shape
from ..inspection.description import as_integer, length_of
from ..inspection.reach import attributes_of, is_array
from ..origins import OURS, STDLIB, locate
from ..samples.digests import Digested, digest_of

STORED = "stored"
"""Stands for an event where the value is the row of a table that `__getitem__` reads."""
_FEWEST_VALUES, _MOST_VALUES, _FEWEST_BYTES = 4, 2**24, 256
_MAX_SITES, _MAX_EVENTS, _MAX_PARTS = 16, 20_000, 8


class Site(NamedTuple):
    code: CodeType
    event: str
    name: str


class Passing(NamedTuple):
    digest: Digested
    values: int
    is_picture: bool


@contextlib.contextmanager
def watching(sites: Collection[Site] | None, seen: Callable[[Site, Passing], None], once: bool) -> Iterator[None]:
    """With None, it watches the first few sites that there are. With `once`, only the first value at each."""
    codes = None if sites is None else {site.code for site in sites}
    met: set[Site] = set()
    events = 0

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal events
        code = frame.f_code
        if event not in ("call", "return") or (codes is not None and code not in codes):
            return
        events += 1
        if locate(code.co_filename)[1] not in (OURS, STDLIB):
            for site, value in _values_at(frame, event, argument):
                is_wanted = site in sites if sites is not None else site in met or len(met) < _MAX_SITES
                if is_wanted and not (once and site in met) and (passing := _describe(value)):
                    met.add(site)
                    seen(site, passing)
        if once and (events > _MAX_EVENTS or len(met) == (_MAX_SITES if sites is None else len(sites))):
            sys.setprofile(None)

    sys.setprofile(profile if sites is None or sites else None)
    try:
        yield
    finally:
        sys.setprofile(None)


def _values_at(frame: FrameType, event: str, result: Any) -> Iterator[tuple[Site, Any]]:
    code = frame.f_code
    if event == "return":
        named = [("", result)]
    elif code.co_flags & inspect.CO_GENERATOR:
        return  # It still holds the sample before.
    else:
        named = [(name, frame.f_locals.get(name)) for name in code.co_varnames[: code.co_argcount]]
        if code.co_name == "__getitem__" and len(named) == 2:
            yield from _stored_row(code, named[0][1], as_integer(named[1][1]))
    for name, value in named:
        parts = value.items() if type(value) is dict else enumerate(value) if type(value) is tuple else [("", value)]
        for step, part in list(parts)[:_MAX_PARTS]:
            yield Site(code, event, f"{name}[{step}]"), part


def _stored_row(code: CodeType, dataset: Any, index: int | None) -> Iterator[tuple[Site, Any]]:
    """Only where one table is the largest, since a dataset may hold the tables of all splits."""
    own = attributes_of(dataset)
    tables = {name: own[name] for name in code.co_names if is_array(own.get(name)) or type(own.get(name)) is list}
    if index is None or not tables or not 0 <= index < (size := length_of(dataset) or 0):
        return
    rows = {name: table[index] for name, table in tables.items() if length_of(table) == size}
    sizes = {name: math.prod(shape_of(row) or (0,)) for name, row in rows.items()}
    largest = [name for name, count in sizes.items() if count == max(sizes.values())]
    if len(largest) == 1:
        yield Site(code, STORED, largest[0]), rows[largest[0]]


def _describe(value: Any) -> Passing | None:
    if type(value) is bytes:
        return Passing(Digested(digest_of(value)), 0, False) if len(value) >= _FEWEST_BYTES else None
    try:
        shape = shape_of(value)
    except (AttributeError, KeyError, ValueError):  # An image that is still being constructed.
        return None
    if not shape or not _FEWEST_VALUES <= math.prod(shape) <= _MOST_VALUES:
        return None
    return Passing(Digested(digest_of(value)), math.prod(shape), is_image_object(value) or has_image_shape(shape))
