"""Make a few batches again and again from other seeds, to see what is random in them and which code draws."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from ..contents.arrays import dtype_of
from ..contents.forms import form_of
from ..events.contents import Form, TrialField, Tried
from ..inspection.description import sample_at
from ..inspection.reach import is_array
from ..origins import LIBRARY, USER, Frame, Stack, frame_at, locate, stack_of
from ..samples.digests import WIDTH, digest_column, short_digest
from ..samples.walk import ABSENT, Rows, rows_of_batch, rows_of_samples
from ..session import Session
from ..state.generators import generators_in, global_generators, seed, state_digest
from .budget import Budget

SECONDS = 1.0
_BATCHES, _BATCH_SIZE = 4, 4
_OTHER_SEEDS = 2
"""Over 16 rows, a transform that is applied to one in ten is then missed once in 170 runs."""
_MAX_LINES, _MAX_EVENTS = 200, 3000


def try_indexed(session: Session, loader: Any, keys: Sequence[Any]) -> None:
    generators = [*global_generators().values(), *generators_in(loader.dataset, loader.collate_fn)]
    size = 1 if loader.batch_sampler is None else _BATCH_SIZE
    budget, tried = Budget(SECONDS), Tried(0, [], [], [])
    forms: dict[str, tuple[Form, str]] = {}
    digests: dict[str, list[str]] = {}
    changed: Counter[str] = Counter()
    unpinned: set[str] = set()

    def make(own_keys: Sequence[Any], number: int) -> dict[str, bytes]:
        for generator in generators:
            seed(generator, number)
        rows = _batch_of(loader, own_keys)
        for name, column in rows.columns.items():
            present = column if is_array(column) else [value for value in column if value is not ABSENT]
            forms.setdefault(name, (form_of(present), dtype_of(present[0])))
        return {name: digest_column(column) for name, column in rows.columns.items()}

    for batch in range(_BATCHES):
        own_keys = keys[batch * size : (batch + 1) * size]
        if not own_keys or (batch and budget.is_spent):
            break
        seeds = range(batch * (_OTHER_SEEDS + 1), (batch + 1) * (_OTHER_SEEDS + 1))
        first, *others = [make(own_keys, number) for number in seeds]
        is_random = any(other != first for other in others)
        again = make(own_keys, seeds[0]) if is_random else first
        for name, own in first.items():
            digests.setdefault(name, []).append(short_digest(own))
            changed[name] += _changed_rows(own, [other.get(name, b"") for other in others])
            unpinned.update([name] if again.get(name) != own else [])
        tried.rows += max(map(len, first.values()), default=0) // WIDTH
    with _following(tried, generators if changed.total() else []):
        _batch_of(loader, keys[: min(size, 2)])
    for name, own_digests in digests.items():
        tried.fields.append(TrialField(name, *forms[name], [] if name in unpinned else own_digests, changed[name]))
    session.log.write(tried)


def try_stream(session: Session, dataset: Any) -> None:
    """Which fields it changes shows in the two reads by a single reader. Its first sample often orders its files."""
    stream, tried = iter(dataset), Tried(0, [], [], [])
    next(stream, None)
    with _following(tried, [*global_generators().values(), *generators_in(dataset, stream)]):
        tried.rows = sum(1 for _ in itertools.islice(stream, 2))
    session.log.write(tried)


def _batch_of(loader: Any, keys: Sequence[Any]) -> Rows:
    samples = [sample_at(loader.dataset, key) for key in keys]
    if loader.batch_sampler is None:
        return rows_of_batch(loader.collate_fn(samples[0]))
    # Its sampler may put together only samples that fit.
    with contextlib.suppress(Exception):
        return rows_of_batch(loader.collate_fn(samples), len(samples))
    return rows_of_samples(samples)


def _changed_rows(first: bytes, others: list[bytes]) -> int:
    places = (slice(start, start + WIDTH) for start in range(0, len(first), WIDTH))
    return sum(any(other[place] != first[place] for other in others) for place in places)


@contextlib.contextmanager
def _following(tried: Tried, generators: list[Any]) -> Iterator[None]:
    """Notes the user's lines that run, and each line after which one of the generators has moved."""
    lines: dict[Frame, None] = {}
    draws: dict[Stack, None] = {}
    states, events = [state_digest(each) for each in generators], itertools.count()
    latest: Stack = ()

    def trace(frame: FrameType, event: str, argument: Any) -> Callable[..., Any] | None:
        nonlocal states, latest
        code = frame.f_code
        origin = locate(code.co_filename)[1]
        if origin not in (USER, LIBRARY) or next(events) > _MAX_EVENTS:
            return None
        if event == "line" and origin == USER and len(lines) < _MAX_LINES:
            lines[frame_at(code.co_filename, frame.f_lineno, code.co_name)] = None
        if generators:
            before, states = states, [state_digest(each) for each in generators]
            if before != states and latest:
                draws[latest] = None
            latest = stack_of(frame.f_back if event == "return" else frame)
        return trace

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)
    tried.lines, tried.draws = list(lines), list(draws)
