"""The readers of a scan, and the process that starts them again past a sample that kills or stalls one."""

from __future__ import annotations

import contextlib
import functools
import itertools
import mmap
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .. import board
from ..dry_run import forks
from ..events.run import Activity
from ..events.scan import ScanEnded, Scanned, ScanStarted, Where
from ..inspection.description import inner_data_loader, is_stream, length_of
from ..origins import USER, Stack, describe_error, locate, message_of, raised_through, stack_of
from ..session import Session
from ..tracing.choice import make_tracer
from .inspecting import inspect_sample

LISTED = 1000
_MAX_GROUPS = 200
_WRITE_EVERY = 1.0
_FINISHED, _CUT_OFF = -1, -2


def scan(session: Session, loader: Any) -> None:
    inner = inner_data_loader(loader)
    dataset = loader if inner is None else inner.dataset
    is_indexed = not is_stream(dataset) and hasattr(type(dataset), "__getitem__") and length_of(dataset) is not None
    workers = 0 if inner is None else inner.num_workers
    readers = (
        max(workers, len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1) if is_indexed else workers or 1
    )
    session.log.write(ScanStarted(length_of(dataset), not is_indexed))
    session.log.write(Activity("scan"))
    # For each reader, the sample that it is at, and how many it has read.
    places = memoryview(mmap.mmap(-1, 16 * readers)).cast("q")

    def start(number: int, first: int) -> int:
        reader = _Reader(session, inner, dataset, places[2 * number : 2 * number + 2])
        indices = range(first, len(dataset), readers) if is_indexed else None
        places[2 * number] = first
        return forks.fork(session, functools.partial(reader.run, number, readers if workers else 0, indices))

    running = {number: start(number, number if is_indexed else 0) for number in range(readers)}
    moved = dict.fromkeys(running, (-1, time.monotonic()))
    while running:
        time.sleep(0.02)
        session.beat()
        session.board[board.BATCHES] = sum(places[1::2])
        for number, pid in list(running.items()):
            place, now = places[2 * number], time.monotonic()
            moved[number] = moved[number] if moved[number][0] == place else (place, now)
            is_stuck = now - moved[number][1] > session.plan.timeout
            if is_stuck:
                os.kill(pid, signal.SIGKILL)
            if not os.waitpid(pid, 0 if is_stuck else os.WNOHANG)[0]:
                continue
            del running[number]
            if (place := places[2 * number]) >= 0:
                what = f"no answer in {session.plan.timeout:.0f} s" if is_stuck else "the process died"
                session.log.write(Scanned("dies", what, (), [Where(place, "")], []))
                places[2 * number + 1] += 1
                if is_indexed:
                    running[number] = start(number, place + readers)
    session.board[board.BATCHES] = sum(places[1::2])
    session.log.write(ScanEnded(all(each == _FINISHED for each in places[::2])))


class _Reader:
    def __init__(self, session: Session, loader: Any, dataset: Any, place: memoryview[int]) -> None:
        self._session, self._loader, self._dataset, self._place = session, loader, dataset, place
        self._counts: Counter[object] = Counter()
        self._unwritten: dict[object, Scanned] = {}
        self._file = ""

    def run(self, number: int, workers: int, indices: range | None) -> None:
        session = self._session
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)
        if workers:
            forks.become_worker(self._loader, number, workers)
        session.on_audit("open", self._opened)
        tracer = make_tracer(lambda hook, error: session.fail("scan", error))
        tracer.on_handled = self._handled
        tracer.start()
        written, ending = 0.0, _FINISHED
        for position, read in self._reads(indices):
            self._place[0] = position
            try:
                sample = read()
            except StopIteration as error:
                if indices is None:
                    break
                self._raised(error)
            except Exception as error:
                self._raised(error)
                ending = _FINISHED if indices is not None else _CUT_OFF
            else:
                ending = _FINISHED
                with tracer.switched(on=False), session.own_work("scan"):
                    self._inspect(sample)
            self._place[1] += 1
            self._file = "" if indices is not None else self._file
            if time.monotonic() - written > _WRITE_EVERY:
                written = self._write()
        self._write()
        self._place[0] = ending

    def _reads(self, indices: range | None) -> Iterator[tuple[int, Any]]:
        if indices is not None:
            return ((index, functools.partial(self._dataset.__getitem__, index)) for index in indices)
        stream = functools.cache(lambda: iter(self._dataset))
        return zip(itertools.count(), itertools.repeat(lambda: next(stream())))

    def _opened(self, path: Any, mode: Any, flags: Any) -> None:
        with contextlib.suppress(TypeError):
            name = os.path.abspath(os.fsdecode(path))
            self._file = self._file if name.endswith((".py", ".pyc", ".events")) else name

    def _raised(self, error: BaseException) -> None:
        stack = describe_error(error).stack
        self._add("raises", (type(error).__name__, stack[:1]), f"{type(error).__name__}: {message_of(error)}", stack)

    def _handled(self, frame: FrameType, error: BaseException, lines: list[int]) -> None:
        what = f"{type(error).__name__}: {message_of(error)}"
        if locate(frame.f_code.co_filename)[1] == USER or any(each.origin == USER for each in raised_through(error)):
            self._add("swallowed", (type(error).__name__, frame.f_code, *lines), what, stack_of(frame), lines)

    def _inspect(self, sample: Any) -> None:
        for kind, what in zip(("structure", "shape", "nan"), inspect_sample(sample), strict=True):
            if what:
                self._add(kind, what, what)

    def _add(self, kind: str, key: object, what: str, stack: Stack = (), lines: list[int] | None = None) -> None:
        is_form = kind in ("structure", "shape")
        if is_form and (kind, key) not in self._counts and len(self._counts) > _MAX_GROUPS:
            key = what = ""  # Too many forms to tell apart.
        group = self._unwritten.setdefault((kind, key), Scanned(kind, what, stack, [], lines or [], count=0))
        if group.samples and group.samples[-1].position == self._place[0]:
            return
        group.count += 1
        self._counts[kind, key] += 1
        group.samples += [Where(self._place[0], self._file)] if self._counts[kind, key] <= LISTED else []
        if not is_form and self._counts[kind, key] <= LISTED:
            self._write()  # The next sample may kill this process.

    def _write(self) -> float:
        for group in self._unwritten.values():
            self._session.log.write(group)
        self._unwritten = {}
        return time.monotonic()
