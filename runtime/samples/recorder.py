"""Turn one reader's batches into `Samples` events."""

from __future__ import annotations

import array
import os
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from .. import shared_flags
from ..events.base import Reader
from ..events.samples import Column, Delivery, Kind, Samples, Source
from ..inspection.reach import is_a, is_array
from ..session import Session
from . import spans
from .digests import OF_ABSENT, OF_UNREAD, digest_column, stacked
from .keys import KeyEncoder
from .walk import ABSENT, Rows, is_scalar

MAX_ROWS = 2**20
"""Of one reader's epoch. Past it, batches are only counted."""
_MAX_LABELLED_ROWS, _LABEL_LENGTH = 20_000, 60
_WRITE_SECONDS, _WRITE_TOKENS = 0.25, 2**15
_FIRST_ONE_IN, _SPANS_AT_EACH_RATE = 4, 2**17
# While the clock runs, a field is hashed only if that takes about 2% of the time between batches, or next to nothing.
_TIMED_BYTES_A_SECOND, _NEGLIGIBLE_BYTES = 30e6, 2**17


class _PendingColumn:
    def __init__(self, kind: Kind, row_bytes: int) -> None:
        self.kind, self.row_bytes = kind, row_bytes
        self.chunks: dict[int, bytes] = {}
        """By the number of the batch within the event."""


class Recorder:
    def __init__(
        self,
        session: Session,
        source: Source,
        reader: Reader,
        number: int = 0,
        dataset: Any = None,
        most: int = MAX_ROWS,
    ) -> None:
        """With a map-style `dataset`, the keys of the rows are recorded too."""
        self._session, self._source, self._reader, self._number = session, source, reader, number
        self._keys = None if dataset is None else KeyEncoder(dataset)
        self.rows, self._most = 0, most
        self._shapes: dict[str, object] = {}
        self._padded: set[str] = set()
        self._token_field: str | None = None
        self._one_in, self._spans_kept = _FIRST_ONE_IN, 0
        self._added_at = self._written_at = perf_counter()
        self._begin_event()
        session.writers.append(self.write)

    def _begin_event(self) -> None:
        self._event = Samples(self._source, self._number, reader=self._reader)
        self._columns: dict[str, _PendingColumn] = {}
        self._tokens: dict[int, Any] = {}
        self._token_count = 0

    def add(
        self,
        rows: Rows,
        keys: Sequence[Any] = (),
        files: Sequence[str] = (),
        deliveries: list[Delivery] | None = None,
    ) -> None:
        """One batch. `files` are those that were opened for it, and `deliveries` the inner batches that it drew."""
        now, event = perf_counter(), self._event
        if self.rows < self._most and rows.size:
            self._add_fields(rows, self._affordable_bytes(now))
            if self._keys and len(keys) == rows.size:
                kind, values = self._keys.encode(keys)
                self._put("key", kind, 0, array.array("Q", values).tobytes())
            if len(files) == rows.size:
                self._put("file", Kind.TEXT, len(files[0]), digest_column(files))
            self._add_labels(rows, files)
        elif rows.size:
            event.is_cut_off = True
        if deliveries is not None:
            event.deliveries.append(deliveries)
        event.sizes.append(rows.size)
        self.rows, self._added_at = self.rows + rows.size, now
        if self._token_count > _WRITE_TOKENS or now - self._written_at > _WRITE_SECONDS:
            self.write()

    def _affordable_bytes(self, now: float) -> float:
        if self._session.mode != shared_flags.MEASURING or self._session.is_throwaway:
            return float("inf")
        return max(_NEGLIGIBLE_BYTES, _TIMED_BYTES_A_SECOND * (now - self._added_at))

    def _add_fields(self, rows: Rows, affordable: float) -> None:
        for path, column in rows.columns.items():
            first = column[0] if is_array(column) else next(value for value in column if value is not ABSENT)
            row_bytes = _size_in_bytes(first)
            is_on_device = is_a(first, "torch", "Tensor") and not first.is_cpu
            # Copying from a device waits for all its work, which would change the timing.
            if row_bytes * rows.size > affordable or (is_on_device and affordable < float("inf")):
                self._put(path, _kind_of(first), row_bytes, OF_UNREAD * rows.size)
                continue
            if is_array(column) and self._shapes.setdefault(path, column.shape[1:]) != column.shape[1:]:
                self._padded.add(path)
            values = stacked(column)
            self._put(path, _kind_of(first), row_bytes, digest_column(values))
            if self._token_field is None and self.rows < _MAX_LABELLED_ROWS and spans.is_text(spans.tokens_in(first)):
                self._token_field = path
            if path == self._token_field:
                tokens = spans.tokens_by_row(values)
                self._tokens[len(self._event.sizes)] = tokens
                self._token_count += sum(spans.row_lengths(tokens))

    def _put(self, name: str, kind: Kind, row_bytes: int, digests: bytes) -> None:
        if name not in self._columns:
            self._columns[name] = _PendingColumn(kind, row_bytes)
        self._columns[name].chunks[len(self._event.sizes)] = digests

    def _add_labels(self, rows: Rows, files: Sequence[str]) -> None:
        """A report names a sample by its file, and shows its text only where the user asks for that."""
        if self.rows >= _MAX_LABELLED_ROWS:
            return
        labels: Sequence[Any] = files if len(files) == rows.size else ()
        if self._session.plan.shows_samples and not labels:
            texts = (column for column in rows.columns.values() if isinstance(column[0], str))
            labels = [repr(str(text)[:_LABEL_LENGTH]) for text in next(texts, ())]
        self._event.labels += [(self.rows + row, label) for row, label in enumerate(labels)]

    def write(self, ended: bool = False) -> None:
        """`ended` says that the reader has no more."""
        event = self._event
        if not event.sizes and not ended:
            return
        event.ended = ended
        for name, column in self._columns.items():
            chunks = (column.chunks.get(batch) or OF_ABSENT * size for batch, size in enumerate(event.sizes))
            event.columns.append(Column(name, column.kind, b"".join(chunks), column.row_bytes, name in self._padded))
        if self._token_count:
            self._write_spans(event)
        self._session.log.write(event)
        self._written_at = perf_counter()
        self._begin_event()

    def _write_spans(self, event: Samples) -> None:
        """Ever fewer are kept as the read goes on, so their number grows only with its logarithm."""
        batches = [self._tokens.get(batch, []) for batch in range(len(event.sizes))]
        for kept in spans.kept_spans(batches, self._one_in):
            name = f"spans of {kept.length}"
            event.columns.append(Column(name, Kind.SPANS, kept.values, kept.length, False, kept.counts, self._one_in))
        self._spans_kept += self._token_count // self._one_in
        if self._spans_kept > _SPANS_AT_EACH_RATE:
            self._one_in, self._spans_kept = 2 * self._one_in, self._spans_kept // 2


def _kind_of(value: Any) -> Kind:
    if isinstance(value, (str, os.PathLike)):
        return Kind.TEXT
    if isinstance(value, (bytes, bytearray)):
        return Kind.ARRAY
    is_one_number = is_scalar(value) or (is_array(value) and value.ndim == 1 and len(value) == 1)
    return Kind.NUMBER if is_one_number else Kind.ARRAY


def _size_in_bytes(value: Any) -> int:
    """Roughly, where it is no array."""
    if is_a(value, "torch", "Tensor"):
        return int(value.numel() * value.element_size())
    if is_a(value, "numpy", "ndarray"):
        return int(value.nbytes)
    if is_a(value, "PIL.Image", "Image"):
        return int(value.width * value.height * len(value.getbands()))
    if isinstance(value, (str, bytes, bytearray)):
        return len(value)
    return 8 * len(value) if isinstance(value, (list, tuple)) else 8
