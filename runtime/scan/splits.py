"""Record what a scan reads as a survey, so that its splits are compared exactly."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..dry_run import indices
from ..inspection.description import as_integer, sample_at
from ..inspection.samplers import describe_sampler
from ..session import Session
from ..survey.files import digest_of_file
from ..survey.keys import keys_of, reaches_every_index
from ..survey.origins import FILE, LEARNED_FROM, Fetched, Origins
from ..survey.reading import StreamOrigins
from ..survey.recording import SurveyLog

_WHOLE_ROWS = 256
"""After these, a sample that is all of its file is recorded by that file alone."""
_HASHED_AT_ONCE = 32
_ENDED = object()


def record_keys(session: Session, loader: Any) -> None:
    """Every rank does this, since each may have split the dataset in its own way."""
    timeout, origins = session.plan.timeout, Origins(session, loader.dataset)
    with contextlib.suppress(Exception):  # The scan reports what the dataset or the sampler raises.
        keys = keys_of(loader, loader._index_sampler, timeout)
        indices.ask_sampler(session, loader, iter(loader._index_sampler), timeout)
        origins.learn(keys.chosen[:LEARNED_FROM])
        SurveyLog(session, loader).announce(keys.size, origins)


class IndexedRecording:
    def __init__(self, session: Session, loader: Any) -> None:
        self._session, self._dataset = session, loader.dataset
        self._log, self._origins = SurveyLog(session, loader), Origins(session, loader.dataset)
        self._first_keys: list[Any] | None = []
        """The origins are learned from samples that have been read without harm."""
        self._wanted: set[int] | None = None
        self._early_files: list[str] = []
        self._hashes_later = False
        self._unhashed: list[tuple[Any, str]] = []
        listed = None if reaches_every_index(loader) else keys_of(loader, loader._index_sampler, session.plan.timeout)
        if listed and listed.digest and not describe_sampler(loader).replicas:
            self._wanted = set(listed.chosen)

    def read(self, key: Any) -> Any:
        if self._wanted is not None and as_integer(key) not in self._wanted:
            return sample_at(self._dataset, key)
        if self._first_keys is not None:
            sample = sample_at(self._dataset, key)
            self._first_keys.append(key)
            if len(self._first_keys) == LEARNED_FROM:
                self._learn()
            return sample
        if self._hashes_later:
            return self._read_for_its_file(key)
        fetched = self._origins.fetch(key)
        self._session.record(self._add, key, fetched)
        return fetched.sample

    def _read_for_its_file(self, key: Any) -> Any:
        """Several files in a row are hashed much sooner than one between each two fetches."""
        sample = sample_at(self._dataset, key)
        self._unhashed.append((key, self._origins.file_among(list(self._session.opened_files or ()))))
        if len(self._unhashed) == _HASHED_AT_ONCE:
            self._session.record(self._hash_files)
        return sample

    def _hash_files(self) -> None:
        unhashed, self._unhashed = self._unhashed, []
        for key, file in unhashed:
            self._log.add_origin(key, file, {FILE: digest_of_file(file)} if file else {})

    def _learn(self) -> None:
        keys, files, self._first_keys = self._first_keys or [], self._session.opened_files, None
        with contextlib.suppress(Exception):
            self._origins.learn(keys)
            for key in keys:
                self._session.record(self._add, key, self._origins.fetch(key))
        self._session.opened_files = files

    def _add(self, key: Any, fetched: Fetched) -> None:
        self._log.add(key, fetched)
        if FILE in self._origins.whole:
            self._log.add_origin(key, fetched.file, fetched.origins)
            if len(self._early_files) < _WHOLE_ROWS and not self._session.plan.shows_samples:
                self._early_files.append(fetched.file)
                # A small download cache would delete its files before their turn to be hashed.
                is_due = len(self._early_files) == _WHOLE_ROWS
                self._hashes_later = is_due and all(map(os.path.exists, filter(None, self._early_files)))

    def end(self) -> None:
        if self._first_keys:
            self._learn()
        self._session.record(self._hash_files)
        self._session.record(self._log.end, FILE not in self._origins.whole, True)


class StreamRecording:
    def __init__(self, session: Session, loader: Any) -> None:
        self._session, self._log = session, SurveyLog(session, loader)
        self._origins, self._has_ended = StreamOrigins(session, self._log), False
        self._log.announce(None)

    def read(self, stream: Iterator[Any]) -> Any:
        sample = self._origins.next(stream, _ENDED)
        if sample is _ENDED:
            self._has_ended = True
            raise StopIteration
        self._session.record(self._log.add, None, Fetched(sample, "", {}))
        return sample

    def end(self) -> None:
        self._session.record(self._log.end, self._has_ended, self._has_ended)
