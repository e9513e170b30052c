"""Put the samples of a survey, or of a scan, into the ledger."""

from __future__ import annotations

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ..contents.arrays import as_numpy, numpy, shape_of
from ..contents.class_names import MAX_CLASSES
from ..contents.excerpts import excerpts_of
from ..contents.tokenizers import any_tokenizer
from ..events.contents import ClassNames, FoldersSeen, RowShown, Surveyed
from ..events.samples import Source
from ..inspection.description import beneath_subsets, is_stream, length_of
from ..inspection.samplers import describe_sampler
from ..samples.digests import short_digest
from ..samples.keys import keys_in
from ..samples.recorder import Recorder
from ..samples.walk import Rows, rows_of_batch, rows_of_samples
from ..session import Session
from .origins import Fetched, Origins

ROWS, ORIGINS_ALONE = 0, 1
"""The numbers of the survey's two reads."""
MAX_ROWS = 2**24
SHOWN_ROWS, _SHOWN_SIDE = 2048, 48
_AT_ONCE = 256
_FIXED_INDICES = 4


class SurveyLog:
    def __init__(self, session: Session, loader: Any) -> None:
        self._session, self._loader = session, loader
        indexed = None if is_stream(loader.dataset) else loader.dataset
        self.rows = Recorder(session, Source.SURVEY, session.reader, ROWS, indexed, MAX_ROWS)
        self.origins = Recorder(session, Source.SURVEY, session.reader, ORIGINS_ALONE, indexed, MAX_ROWS)
        self._pending: list[tuple[Any, str, dict[str, Any]]] = []
        self._labels: dict[str, Counter[int]] = defaultdict(Counter)

    def announce(self, size: int | None, origins: Origins | None = None, indices: str = "") -> None:
        event = Surveyed(size, describe_sampler(self._loader).shuffles, indices=indices)
        if origins:
            event.dataset, event.whole_origins = _dataset_digests(self._loader.dataset, origins), origins.whole
            event.varying, event.unpinned, event.has_pictures = origins.varying, origins.unpinned, origins.has_pictures
        self._session.log.write(event)

    def add(self, key: Any, fetched: Fetched) -> None:
        """Each sample is a batch of its own, so that the spans of tokens are counted for each row."""
        if fetched.sample is None:
            return
        keys = [] if key is None else keys_in(key, is_batched=False)
        if self._loader.batch_sampler is None and len(keys) != 1:
            rows = rows_of_batch(fetched.sample, len(keys) or None)
        else:
            rows = rows_of_samples([fetched.sample])
        if rows.size == 1:
            self._note_label(fetched.file, rows)
            self._show(rows)
            rows.columns.update({name: [digest] for name, digest in fetched.origins.items()})
        self.rows.add(rows, keys, [os.path.abspath(fetched.file)] if fetched.file else [])

    def add_origin(self, key: Any, file: str, origins: dict[str, Any]) -> None:
        if origins:
            self._pending.append((key, file, origins))
        if len(self._pending) >= _AT_ONCE:
            self._write_origins()

    def _write_origins(self) -> None:
        pending, self._pending = self._pending, []
        if pending:
            keys, files, origins = zip(*pending, strict=True)
            columns = {name: [each[name] for each in origins] for name in origins[0]}
            self.origins.add(Rows(len(keys), columns), keys, [_absolute(file) for file in files if file])

    def end(self, has_all_rows: bool, has_all_origins: bool = False) -> None:
        self._write_origins()
        self.rows.write(has_all_rows)
        self.origins.write(has_all_origins and self.origins.rows > 0)
        if self._labels and all(len(labels) == 1 for labels in self._labels.values()):
            numbers = {folder: next(iter(labels)) for folder, labels in self._labels.items()}
            rows = {folder: labels.total() for folder, labels in self._labels.items()}
            self._session.log.write(FoldersSeen(ClassNames("", numbers, rows)))

    def _note_label(self, file: str, rows: Rows) -> None:
        if not file or numpy() is None or len(self._labels) >= MAX_CLASSES:
            return
        values = (as_numpy(column[0]) for column in rows.columns.values() if shape_of(column[0]) == ())
        if (label := next((int(each) for each in values if each.dtype.kind in "iu"), None)) is not None:
            self._labels[os.path.basename(os.path.dirname(file))][label] += 1

    @functools.cached_property
    def _tokenizer(self) -> Any:
        return any_tokenizer()

    def _show(self, rows: Rows) -> None:
        if self._session.plan.shows_samples and self.rows.rows < SHOWN_ROWS:
            self._session.log.write(RowShown(self.rows.rows, excerpts_of(rows, 1, _SHOWN_SIDE, self._tokenizer)[0]))


def _absolute(file: str) -> str:
    """As `abspath`, which would take as long as hashing a small file."""
    folder, name = os.path.split(file)
    return f"{_absolute_folder(folder)}{os.sep}{name}"


_absolute_folder = functools.lru_cache(maxsize=4096)(os.path.abspath)


def _dataset_digests(dataset: Any, origins: Origins) -> list[str]:
    """Of a few indices of the dataset beneath any `Subset`: one of their origins, and one of their samples."""
    base = beneath_subsets(dataset)[0]
    size = length_of(base) or 0
    fetched = []
    for index in sorted({size * number // _FIXED_INDICES for number in range(_FIXED_INDICES if size else 0)}):
        origins.seed(0)
        try:
            own = origins.fetch(index, base)
        except Exception:  # It takes no indices, or that sample is bad, which other checks report.
            return []
        fetched.append((short_digest([own.origins.get(name) for name in origins.whole]), short_digest(own.sample)))
    columns: Sequence[Sequence[str]] = list(zip(*fetched, strict=True))
    return [short_digest([size, *column]) for column in columns if len(set(column)) == _FIXED_INDICES]
