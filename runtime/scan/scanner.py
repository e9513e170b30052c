"""Scan one loader: in forks where its workers are forked, and in this process otherwise."""

from __future__ import annotations

import functools
import mmap
import os
import signal
import sys
import time
from typing import Any

from .. import shared_flags
from ..dry_run import forks
from ..events.run import Activity
from ..events.scan import ScanEnded, ScanEnding, Scanned, ScanStarted, Where
from ..origins import describe_error, is_own_error
from ..session import SCAN, Session
from .reader import ScanReader
from .splits import record_keys
from .subject import Subject

_ENDINGS = list(ScanEnding)
"""The best first."""


def scan(session: Session, loader: Any, has_splits: bool) -> None:
    """With `has_splits`, the samples also go into the ledger, to be compared with those of another loader."""
    session.log.write(Activity("scan"))
    first = (session.plan.scan_from or {}).get(session.reader.loader, 0)
    if first is None:
        return
    try:
        subject = session.pull(Subject, session, loader, has_splits)
    except Exception as error:
        if is_own_error(error):
            session.fail(SCAN, error)
            return
        described, name = describe_error(error), type(error).__name__
        session.log.write(ScanStarted(None, is_stream=False))
        session.log.write(Scanned("raises", described.last_line, described.stack, [Where(0, "")], error=name))
        session.log.write(ScanEnded(ScanEnding.ERROR, 0))
        return
    if subject.is_recorded and subject.keys is not None:
        # In a fork, since a sample that it reads may be one that kills its reader.
        asking = forks.fork(session, functools.partial(_record_keys, session, subject))
        forks.wait_for(session, [asking], 3 * session.plan.timeout)
    if subject.keys is not None and session.reader.rank:
        return  # Rank 0 reads every key. A stream differs from rank to rank.
    started = ScanStarted(subject.size, subject.keys is None, first, session.flags[shared_flags.BATCHES])
    session.log.write(started)
    with session.own_work(SCAN):
        session.log.write(_Forks(session, subject).run() if subject.forks else _scan_here(session, subject, started))


def _record_keys(session: Session, subject: Subject) -> None:
    sys.modules["torch"].set_num_threads(1)
    if subject.workers:
        forks.become_worker(subject.data_loader, 0, subject.workers)
    record_keys(session, subject.data_loader)


def _scan_here(session: Session, subject: Subject, started: ScanStarted) -> ScanEnded:
    """If a sample kills or stalls this process, the shared count says which, and the next run goes on past it."""

    def on_sample(position: int) -> None:
        session.flags[shared_flags.BATCHES] = started.counted_before + position - started.first
        session.beat()

    reader = ScanReader(session, subject, on_sample)
    ending = session.pull(reader.run, None if subject.keys is None else range(started.first, len(subject.keys)))
    on_sample(started.first + reader.read)
    return ScanEnded(ending, started.first + reader.read)


class _Forks:
    """A reader that a sample kills or stalls is started again past it."""

    def __init__(self, session: Session, subject: Subject) -> None:
        self._session, self._subject = session, subject
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
        self._readers = subject.workers if subject.keys is None else max(subject.workers, cores)
        cells = memoryview(mmap.mmap(-1, 24 * self._readers)).cast("q")
        self._positions, self._counts, self._endings = cells[0::3], cells[1::3], cells[2::3]

    def run(self) -> ScanEnded:
        session, is_stream, before = (
            self._session,
            self._subject.keys is None,
            self._session.flags[shared_flags.BATCHES],
        )
        running = {number: self._start(number, 0 if is_stream else number) for number in range(self._readers)}
        moved = dict.fromkeys(running, (-1, time.monotonic()))
        while running:
            time.sleep(0.02)
            session.beat()
            for number, pid in list(running.items()):
                position, now = self._positions[number], time.monotonic()
                if moved[number][0] != position:
                    moved[number] = position, now
                is_stuck = now - moved[number][1] > session.plan.timeout
                if is_stuck:
                    os.kill(pid, signal.SIGKILL)
                if not os.waitpid(pid, 0 if is_stuck else os.WNOHANG)[0]:
                    continue
                del running[number]
                if self._endings[number] < 0:
                    self._note_death(number, is_stuck)
                    if not is_stream:
                        running[number] = self._start(number, self._positions[number] + self._readers)
            session.flags[shared_flags.BATCHES] = before + sum(self._counts)
        return ScanEnded(_ENDINGS[max(self._endings)], sum(self._counts))

    def _note_death(self, number: int, is_stuck: bool) -> None:
        what = f"no answer in {self._session.plan.timeout:.0f} s" if is_stuck else "the process died"
        self._session.log.write(Scanned("dies", what, samples=[Where(self._positions[number], "")]))
        self._endings[number] = _ENDINGS.index(ScanEnding.ERROR)

    def _start(self, number: int, first: int) -> int:
        self._positions[number], self._endings[number] = first, -1
        return forks.fork(self._session, functools.partial(self._read, number, first))

    def _read(self, number: int, first: int) -> None:
        subject, before = self._subject, self._counts[number]

        def on_sample(position: int) -> None:
            self._positions[number], self._counts[number] = position, before + reader.read + 1

        sys.modules["torch"].set_num_threads(1)
        forks.become_worker(subject.data_loader, number, self._readers)
        self._session.reader = self._session.reader._replace(worker=number)
        reader = ScanReader(self._session, subject, on_sample)
        self._endings[number] = -1
        try:
            ending = reader.run(None if subject.keys is None else range(first, len(subject.keys), self._readers))
        except Exception as error:
            self._session.fail(SCAN, error)
            ending = ScanEnding.ERROR
        self._counts[number], self._endings[number] = before + reader.read, _ENDINGS.index(ending)
