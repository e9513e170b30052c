"""One reader of a scan, which notes what goes wrong with each sample and reads on."""

from __future__ import annotations

import functools
import time
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..events.scan import ScanEnding, Scanned, Where
from ..inspection.description import sample_at
from ..origins import USER, describe_error, locate, message_of, raised_through, stack_of
from ..samples.shards import shards_in_progress
from ..samples.values import NAN
from ..session import SCAN, Session
from ..tracing.choice import make_tracer
from .bounds import Bound
from .handlers import may_swallow
from .inspecting import inspect_sample
from .splits import IndexedRecording, StreamRecording
from .subject import Subject

LISTED = 1000
_MAX_GROUPS = 200
_WRITE_EVERY = 1.0
_ALWAYS_TRACED = 256
_NO_SAMPLE = object()


class ScanReader:
    def __init__(self, session: Session, subject: Subject, on_sample: Callable[[int], None]) -> None:
        """`on_sample` is told the position of each sample before it is read."""
        self._session, self._subject, self._on_sample = session, subject, on_sample
        self._counts: Counter[object] = Counter()
        self._unwritten: dict[object, Scanned] = {}
        self._position, self._written_at = 0, 0.0
        self._files: dict[str, None] = {}
        self.read = 0
        self._tracer = make_tracer(lambda hook, error: session.fail(SCAN, error))
        self._tracer.on_handled = self._handled

    def run(self, positions: range | None) -> ScanEnding:
        """Takes the positions among the subject's keys, or None for a stream."""
        session, subject = self._session, self._subject
        recording: IndexedRecording | StreamRecording | None = None
        take: Callable[[Any], Any] = next if positions is None else functools.partial(sample_at, subject.dataset)
        if subject.is_recorded:
            recording = (StreamRecording if positions is None else IndexedRecording)(session, subject.data_loader)
            take = recording.read
        session.opened_files = self._files
        self._tracer.start()
        try:
            return self._read_stream(take) if positions is None else self._read_by_key(positions, take)
        finally:
            self._tracer.stop()
            if recording:
                recording.end()
            self._session.opened_files = None
            self._write()

    def _read_by_key(self, positions: range, take: Callable[[Any], Any]) -> ScanEnding:
        keys = self._subject.keys
        assert keys is not None
        for position in positions:
            self._files.clear()
            self._begin(position)
            try:
                sample = take(keys[position])
            except Exception as error:
                self._raised(error)
                sample = _NO_SAMPLE
            self._end(sample)
        return self._subject.ending

    def _read_stream(self, take: Callable[[Any], Any]) -> ScanEnding:
        bound, stream, ending = Bound(self._session.plan.timeout, self._subject.size), None, ScanEnding.COMPLETE
        while True:
            self._begin(self.read)
            try:
                stream = iter(self._subject.dataset) if stream is None else stream
                sample, ending = take(stream), ScanEnding.COMPLETE
            except StopIteration:
                return ending
            except Exception as error:
                self._raised(error)
                if stream is None or ending is ScanEnding.ERROR:
                    return ScanEnding.ERROR
                sample, ending = _NO_SAMPLE, ScanEnding.ERROR
            self._end(sample)
            with self._tracer.switched(on=False):
                if self.read == 1:
                    bound.is_endless = shards_in_progress(stream)[1]
                if sample is not _NO_SAMPLE and (stop := bound.passed(sample)):
                    return stop

    def _begin(self, position: int) -> None:
        self._position = position
        self._on_sample(position)

    def _end(self, sample: Any) -> None:
        self.read += 1
        try:  # Not `own_work`, which would cost as much as the inspection.
            if sample is not _NO_SAMPLE and self._tracer.active:
                with self._tracer.switched(on=False):
                    self._inspect(sample)
            elif sample is not _NO_SAMPLE:
                self._inspect(sample)
            if self.read == _ALWAYS_TRACED and not may_swallow(self._subject.dataset, self._tracer.codes()):
                self._tracer.stop()
        except Exception as error:
            self._session.fail(SCAN, error)
        if time.monotonic() - self._written_at > _WRITE_EVERY:
            self._write()

    def _raised(self, error: BaseException) -> None:
        self._add_error("raises", error, Scanned("", "", describe_error(error).stack))

    def _handled(self, frame: FrameType, error: BaseException, lines: list[int]) -> None:
        is_users = locate(frame.f_code.co_filename)[1] == USER
        is_theirs = is_users or any(each.origin == USER for each in raised_through(error))
        if is_theirs and (stack := stack_of(frame)):
            self._add_error("swallowed", error, Scanned("", "", stack, handler_lines=lines))

    def _add_error(self, kind: str, error: BaseException, group: Scanned) -> None:
        group.kind, group.error = kind, type(error).__name__
        group.what = f"{group.error}: {message_of(error)}"
        self._add((group.error, group.stack[:1], *group.handler_lines), group)

    def _inspect(self, sample: Any) -> None:
        found = inspect_sample(sample, self._subject.may_be_batch)
        for kind, parts in (("structure", found.structure), ("shape", found.shapes)):
            if (group := self._unwritten.get((kind, parts))) and self._counts[kind, parts] > LISTED:
                group.count += 1  # One more of the usual form.
                continue
            # Past the limit, there are too many forms to tell apart.
            told = parts if (kind, parts) in self._counts or len(self._counts) <= _MAX_GROUPS else ()
            if parts:
                self._add(told, Scanned(kind, "", parts=list(told)), is_urgent=False)
        if found.non_finite:
            what, path = found.non_finite
            self._add(path, Scanned("nan" if what == NAN else "infinity", path))

    def _add(self, key: object, first: Scanned, is_urgent: bool = True) -> None:
        first.count = 0
        group = self._unwritten.setdefault((first.kind, key), first)
        if group.samples and group.samples[-1].position == self._position:
            return
        group.count += 1
        self._counts[group.kind, key] += 1
        if self._counts[group.kind, key] <= LISTED:
            group.samples.append(Where(self._position, next(reversed(self._files), "")))
            if is_urgent:
                self._write()  # The next sample may kill this process.

    def _write(self) -> None:
        for group in self._unwritten.values():
            self._session.log.write(group)
        self._unwritten, self._written_at = {}, time.monotonic()
