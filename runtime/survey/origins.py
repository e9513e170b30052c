"""What a sample of a map-style dataset is made from, which augmentation does not change.

That is the file that is opened for it, or else a row of the dataset's table and the first value that passes through the
fetch. Each counts only where a few samples show that it differs between them, and stays the same under other seeds.
A scratch file, which each fetch writes anew or deletes, is no origin.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..contents.arrays import is_image_object, shape_of
from ..contents.forms import has_image_shape
from ..inspection.description import sample_at
from ..samples.digests import Digested, digest_of
from ..samples.walk import fields_of
from ..session import Session
from ..state.generators import generators_in, global_generators, seed
from .files import Stamp, digest_of_file, size_of_file, stamp_of_file
from .sites import STORED, Passing, Site, watching

FILE, STORED_ROW, RAW = "file contents", "stored row", "raw sample"
ORIGINS = (FILE, STORED_ROW, RAW)
"""The names of their columns in the ledger."""
LEARNED_FROM = 3
_BYTES_FOR_A_VALUE, _HEADER_BYTES = 12, 512
"""A file of numbers in text is about so large."""
_FILE_CLOCK_TICK = 0.01
"""Two writes within so many seconds may leave one time on a file."""


class Fetched(NamedTuple):
    sample: Any
    file: str
    origins: dict[str, Digested]


class _Look(NamedTuple):
    """One fetch, with all that passed."""

    fields: dict[str, bytes]
    values: int
    has_picture: bool
    files: list[str]
    stamps: dict[str, Stamp | None]
    passed: dict[Site, Passing]


class _FileReached(BaseException):
    """Ends a fetch before it decodes its file."""


class Origins:
    def __init__(self, session: Session, dataset: Any) -> None:
        self._session, self._dataset = session, dataset
        self._generators = [*global_generators().values(), *generators_in(dataset)]
        self._file: int | None = None
        """Its place among those that a fetch opens."""
        self._sites: dict[Site, str] = {}
        self._stops_at_file = False
        self.has_pictures = False
        self.whole: list[str] = []
        self.varying: list[str] = []
        self.unpinned: list[str] = []
        session.on_audit("open", self._opened)

    @property
    def has_files(self) -> bool:
        return self._file is not None

    def seed(self, number: int) -> None:
        for generator in self._generators:
            seed(generator, number)

    def learn(self, keys: Sequence[Any]) -> None:
        firsts = [self._look(key, 0) for key in keys]
        if firsts[0].files:
            time.sleep(_FILE_CLOCK_TICK)
        others = [self._look(key, number) for number, key in enumerate(keys, start=1)]
        self.varying = _differing(firsts, others)
        if self.varying:
            self.unpinned = _differing(firsts[:1], [self._look(keys[0], 0)])
        self._file = _own_file(firsts, others)
        first = firsts[0]
        self.has_pictures = first.has_picture
        if self._file is not None:
            is_used = size_of_file(first.files[self._file]) <= _BYTES_FOR_A_VALUE * first.values + _HEADER_BYTES
            self.whole = [FILE] if first.has_picture or is_used else []
            return
        firsts = [self._look(key, 0, sites=None) for key in keys]
        others = [self._look(key, number, sites=None) for number, key in enumerate(keys, start=1)]
        for site, passing in firsts[0].passed.items():
            name = STORED_ROW if site.event == STORED else RAW
            digests = [[look.passed.get(site) for look in looks] for looks in (firsts, others)]
            if name not in self._sites.values() and digests[0] == digests[1] and _are_distinct(digests[0]):
                self._sites[site] = name
                is_whole = first.has_picture or 0 < passing.values <= 1.5 * first.values
                self.whole += [name] if is_whole else []

    def _look(self, key: Any, number: int, sites: tuple[()] | None = ()) -> _Look:
        """With None for `sites`, it watches all that passes."""
        passed: dict[Site, Passing] = {}
        self.seed(number)
        files = self._session.opened_files = dict[str, None]()
        with watching(sites, passed.__setitem__, once=True):
            sample = sample_at(self._dataset, key)
        self._session.opened_files = None
        fields = dict(fields_of(sample))
        values = sum(
            len(each) if isinstance(each, str) else math.prod(shape_of(each) or ()) for each in fields.values()
        )
        has_picture = any(is_image_object(each) or has_image_shape(shape_of(each) or ()) for each in fields.values())
        digests = {name: digest_of(value) for name, value in fields.items()}
        return _Look(digests, values, has_picture, list(files), {name: stamp_of_file(name) for name in files}, passed)

    def fetch(self, key: Any, dataset: Any = None) -> Fetched:
        """`dataset` may be one beneath the loader's own."""
        origins: dict[str, Digested] = {}
        session, dataset = self._session, self._dataset if dataset is None else dataset
        before = session.opened_files
        files = session.opened_files = dict[str, None]()
        try:
            if self._sites:
                with watching(
                    self._sites, lambda site, passing: origins.update({self._sites[site]: passing.digest}), True
                ):
                    sample = sample_at(dataset, key)
            else:
                sample = sample_at(dataset, key)
            file = self.file_among(list(files))
            session.opened_files = None
            return Fetched(sample, file, {FILE: digest_of_file(file)} if file else origins)
        finally:
            session.opened_files = before
            if before is not None:
                before.update(files)

    def file_of(self, key: Any) -> str:
        """Many times quicker than a fetch, since nothing is decoded. A fetch that has yet to make its file goes on."""
        files = self._session.opened_files = dict[str, None]()
        self._stops_at_file = True
        try:
            sample_at(self._dataset, key)
        except _FileReached:
            pass
        finally:
            self._session.opened_files, self._stops_at_file = None, False
        return self.file_among(list(files))

    def file_among(self, files: list[str]) -> str:
        return files[self._file] if self._file is not None and self._file < len(files) else ""

    def _opened(self, *arguments: Any) -> None:
        if self._stops_at_file and (file := self.file_among(list(self._session.opened_files or ()))):
            self._stops_at_file = False
            if os.path.exists(file):
                raise _FileReached


def _differing(firsts: list[_Look], others: list[_Look]) -> list[str]:
    pairs = list(zip(firsts, others, strict=True))
    return [
        name for name in firsts[0].fields if any(one.fields.get(name) != two.fields.get(name) for one, two in pairs)
    ]


def _are_distinct(values: Sequence[object]) -> bool:
    return None not in values and len(set(values)) == len(values)


def _lasts(file: str, first: _Look, second: _Look) -> bool:
    return second.stamps[file] is not None and second.stamps[file] == first.stamps.get(file)


def _own_file(firsts: list[_Look], others: list[_Look]) -> int | None:
    """The largest, since a mask or an annotation may be equal for many samples. A first fetch may open more."""
    places = range(min(len(look.files) for look in (*firsts, *others)))
    own = [
        place
        for place in places
        if _are_distinct([look.files[place] for look in others])
        and all(_lasts(look.files[place], first, look) for first, look in zip(firsts, others, strict=True))
    ]
    return max(own, key=lambda place: size_of_file(others[0].files[place]), default=None)
