"""One rank's part of the ledger, small enough for a report, so that reports from several machines can be compared."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.identity import Identity
from loadaudit.auditor.ledger.table import KEY, Array, Read, Selection, Values
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.samples.digests import OF_UNREAD, digest_of

CONTENTS = "contents"


@dataclass
class SharedColumn:
    kind: Kind
    rows: int
    is_whole: bool
    values: bytes
    """Little-endian, eight bytes each."""
    one_in: int = 1
    width: int = 0

    def as_values(self) -> Values:
        values = np.frombuffer(self.values, "<u8")
        return Values(self.kind, values, np.array([len(values)]), self.width, one_in=self.one_in)


@dataclass
class RankSamples:
    """What one rank gets in an epoch."""

    rows: int
    batches: int | None
    is_whole: bool
    columns: dict[str, SharedColumn]
    readers: int = 1
    widest_batch: int = 1
    dataset: list[str] = field(default_factory=list)
    """If any one of these digests agrees between ranks, an index means the same sample on both."""
    splits: bool = False
    """Its sampler takes one rank's share."""
    due: SharedColumn | None = None
    """The keys of the dataset, where a sampler splits them by rank."""
    may_leave_out: bool = False
    """That sampler is not torch's own, so it may mean to take only some of them."""
    with_replacement: bool = False
    replica: int | None = None
    """The lowest rank that is meant to get the same batches."""
    awaited: list[str] = field(default_factory=list)
    """The checks that lack only the other ranks."""

    def selection(self, rank: int, names: list[str]) -> Selection:
        chosen = [self.columns[name] for name in names]
        rows, is_whole = (chosen[0].rows, chosen[0].is_whole) if chosen else (self.rows, self.is_whole)
        columns = {name: each.as_values() for name, each in zip(names, chosen, strict=True)}
        return Selection((Read(rank, None, np.array([rows]), np.arange(1), columns, is_whole),))

    def due_selection(self) -> Selection | None:
        return RankSamples(0, 0, True, {KEY: self.due}).selection(0, [KEY]) if self.due else None


def shared_column(selection: Selection, identity: Identity) -> SharedColumn:
    """Every machine keeps the values that `is_kept` picks, so those that two ranks share are kept by both."""
    one_in = identity.one_in
    while len(values := replace(identity, one_in=one_in).values(selection)) > tolerances.SHARED_VALUES:
        one_in *= max(2, 1 << (len(values) // tolerances.SHARED_VALUES).bit_length() - 1)
    rows = selection.rows
    if identity.is_key or identity.span:
        kind = selection.columns[identity.columns[0]].kind
    else:
        # The ledger trusts text to be the same whenever the sample is, and has to see that for an array.
        kind, rows = Kind.TEXT if identity.is_stable else Kind.ARRAY, len(values) * one_in
    return SharedColumn(kind, rows, selection.is_whole, values.astype("<u8").tobytes(), one_in, identity.span)


def encoded(samples: RankSamples) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(samples)
    return fields


def decoded(share: dict[str, Any] | None, first_digests: list[str]) -> RankSamples:
    """From a rank's `share` and `samples` in a report of any release."""
    if share and "columns" in share:
        return msgspec.convert(share, RankSamples)
    return _migrated(share or {"contents": [{"view": "whole", "digests": first_digests, "complete": False}]})


def _migrated(share: dict[str, Any]) -> RankSamples:
    """0.1.0 and 0.2.0 wrote digests in hexadecimal, and a sampler's indices as a bit set."""
    old = msgspec.convert(share, _OldShare)
    samples = RankSamples(old.samples or 0, old.batches, False, {}, old.readers, old.widest_batch, old.fingerprints)
    samples.with_replacement, samples.splits = old.resamples, old.sampler_splits
    if old.seen and old.watched:
        bit_set = np.frombuffer(int(old.seen, 16).to_bytes(old.watched // 8 + 1, "little"), np.uint8)
        samples.columns[KEY] = _whole_column(Kind.INDEX, np.flatnonzero(np.unpackbits(bit_set, bitorder="little")))
        samples.due = _whole_column(Kind.INDEX, np.arange(old.watched)) if old.sampler_splits else None
    for view in old.contents[:1]:
        # They are of another hash than today's, so they have a column of their own. An empty one was unreadable.
        digests = np.frombuffer(b"".join(digest_of(each) if each else OF_UNREAD for each in view.digests), np.uint64)
        samples.columns["old digests"] = replace(_whole_column(Kind.ARRAY, digests), is_whole=view.complete)
    return samples


def _whole_column(kind: Kind, values: Array) -> SharedColumn:
    return SharedColumn(kind, len(values), True, values.astype("<u8").tobytes())


@dataclass
class _OldContents:
    digests: list[str]
    complete: bool


@dataclass
class _OldShare:
    batches: int | None = None
    samples: int | None = None
    widest_batch: int = 1
    readers: int = 1
    contents: list[_OldContents] = field(default_factory=list)
    seen: str = ""
    watched: int = 0
    fingerprints: list[str] = field(default_factory=list)
    sampler_splits: bool = False
    resamples: bool = False
