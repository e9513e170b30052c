"""Survey a dataset for a limited time, in a throwaway fork."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..origins import is_own_error
from ..plan import Plan
from ..session import Session
from .budget import Budget
from .files import digest_of_file
from .keys import Keys
from .origins import FILE, LEARNED_FROM, RAW, Fetched, Origins
from .recording import SurveyLog
from .sites import Passing, Site, watching

BRIEF_SECONDS = 0.5
"""For a loader that has no other split to be compared with."""
_STREAM_LEARNED_FROM = 8
_NO_SAMPLE = object()


def survey_seconds(plan: Plan) -> float:
    return max(plan.timeout / 20, 2 * BRIEF_SECONDS)


def survey_indexed(session: Session, loader: Any, keys: Keys, seconds: float) -> None:
    """With a fixed seed. Where each sample has a file, most of the time goes to hashing files, which is quicker."""
    log, origins = SurveyLog(session, loader), Origins(session, loader.dataset)
    origins.learn(keys.chosen[:LEARNED_FROM])
    log.announce(keys.size, origins, keys.digest)
    has_quick_way = origins.has_files and not session.plan.shows_samples
    budget, read = Budget(BRIEF_SECONDS if has_quick_way else seconds), 0
    for key in keys.chosen:
        if read >= LEARNED_FROM and budget.is_spent:
            break
        origins.seed(0)
        with _past_bad_samples():
            session.record(log.add, key, origins.fetch(key))
        read += 1
    has_all_rows, files = read == keys.size, 0
    if origins.has_files and not has_all_rows and seconds > BRIEF_SECONDS:
        budget = Budget(seconds)
        for key in itertools.takewhile(lambda key: not budget.is_spent, keys.chosen):
            with _past_bad_samples():
                if file := origins.file_of(key):
                    session.record(log.add_origin, key, file, {FILE: digest_of_file(file)})
            files += 1
    session.record(log.end, has_all_rows, files == keys.size)


@contextlib.contextmanager
def _past_bad_samples() -> Iterator[None]:
    """Other checks report those."""
    try:
        yield
    except Exception as error:
        if is_own_error(error):
            raise


class StreamOrigins:
    """A stream may decode a sample long before it yields it, so its origins are a read of their own."""

    def __init__(self, session: Session, log: SurveyLog) -> None:
        self._session, self._log = session, log
        self._passed: dict[Site, list[Passing]] = defaultdict(list)
        self._files: list[str] = []
        self._sites: list[Site] | None = None
        self._has_files = False
        self._samples = 0

    def next(self, stream: Iterator[Any], default: Any) -> Any:
        session, before = self._session, self._session.opened_files
        files = session.opened_files = dict[str, None]()
        try:
            with watching(self._sites, lambda site, passing: self._passed[site].append(passing), once=False):
                sample = next(stream, default)
        finally:
            session.opened_files = before
            if before is not None:
                before.update(files)
        self._files += files if self._sites is None or self._has_files else ()
        self._samples += 1
        if self._samples == _STREAM_LEARNED_FROM:
            self._choose()
        if self._sites is not None:
            session.record(self._write)
        return sample

    def _choose(self) -> None:
        """Only pictures count, since any other origin may be a series that each split takes its own stretch of."""
        self._sites = []
        pictures = [site for site, own in self._passed.items() if own[0].is_picture]
        self._has_files = bool(pictures) and sum(map(os.path.exists, set(self._files))) >= self._samples
        for site, own in self._passed.items() if pictures and not self._has_files else ():
            is_source = site in pictures or not own[0].values
            if is_source and len({each.digest for each in own}) >= self._samples - 1:
                self._sites = [site]
                return

    def _write(self) -> None:
        for file in self._files if self._has_files else ():
            self._log.add_origin(None, file, {FILE: digest_of_file(file)})
        for passing in (each for site in self._sites or () for each in self._passed[site]):
            self._log.add_origin(None, "", {RAW: passing.digest})
        self._files.clear()
        self._passed.clear()


def survey_stream(session: Session, loader: Any, dataset: Any, seconds: float, most: int) -> None:
    log, budget = SurveyLog(session, loader), Budget(seconds)
    log.announce(None)
    origins, stream, has_ended = StreamOrigins(session, log), iter(dataset), False
    while not has_ended and log.rows.rows < most and not budget.is_spent:
        sample = origins.next(stream, _NO_SAMPLE)
        has_ended = sample is _NO_SAMPLE
        if not has_ended:
            session.record(log.add, None, Fetched(sample, "", {}))
    session.record(log.end, has_ended, has_ended)
