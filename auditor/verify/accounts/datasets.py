"""What a few indices, read with a fixed seed, show of a map-style dataset."""

from __future__ import annotations

from collections.abc import Sequence

from loadaudit.auditor.ledger.identity import FIELD_KINDS, Identity
from loadaudit.auditor.ledger.table import KEY
from loadaudit.auditor.ledger.tolerances import FEWEST
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.runtime.dry_run.reading import STORED
from loadaudit.runtime.events.samples import Kind, Source


def _fields(record: RankRecord, number: int) -> dict[str, tuple[int, ...]]:
    read = record.read_apart(Source.FIXED_INDICES, number)
    columns = read.reads[0].columns if read else {}
    return {name: tuple(each.values.tolist()) for name, each in columns.items() if each.kind is not Kind.SPANS}


def ignores_index(record: RankRecord) -> bool:
    """Every index gives one sample, which another seed changes: the dataset draws for itself."""
    first, other_seed = _fields(record, 0), _fields(record, 2)
    return first != other_seed and all(len(set(values)) == 1 for values in first.values())


def reads_from_a_cursor(record: RankRecord) -> bool:
    """Two workers that ask for different indices get the same samples, one after the other."""
    trial = record.read_apart(Source.OTHER_INDICES)
    if trial is None or len(trial.reads) < 2:
        return False
    fields = tuple(name for name, each in trial.columns.items() if each.kind in FIELD_KINDS)
    first, second = (Identity("contents", fields, True, True).of(read).values.tolist() for read in trial.reads)
    return first == second and len(set(first)) == len(first) > 2


def dataset_digests(record: RankRecord) -> list[str]:
    """One for each field that depends on the index alone. Without any, that of what the dataset stores."""
    first, again, read = _fields(record, 0), _fields(record, 1), record.read_apart(Source.FIXED_INDICES)
    if read is None or record.inner is None:
        return []
    names = [name for name, values in first.items() if again.get(name) == values and len(set(values)) > 1]
    names = [name for name in names if read.columns[name].kind is not Kind.NUMBER] or names
    if not names and STORED in first:
        names = [STORED]
    return [f"{record.inner.whole_size:x}-{hash(first[name]) % 2**64:x}" for name in names]


def is_one_dataset(records: Sequence[RankRecord]) -> bool | None:
    """Whether a key means the same sample in all these processes. None where nothing shows that."""
    if len({each.inner.whole_size if each.inner else None for each in records}) > 1:
        return False
    if all(each.keys and each.keys.columns[KEY].kind is Kind.RECORD for each in records):
        return True
    digests = [set(dataset_digests(each)) for each in records]
    return bool(set.intersection(*digests)) if all(digests) else _agree_on_common_keys(records)


def _agree_on_common_keys(records: Sequence[RankRecord]) -> bool | None:
    """A dataset with no length has no fixed indices to ask for, but the keys that two processes share may show it."""
    first, *others = map(_samples_by_key, records[::-1])
    agreements = [[first[key] == other[key] for key in first.keys() & other.keys()] for other in others]
    return True if all(len(each) >= FEWEST and all(each) for each in agreements) else None


def _samples_by_key(record: RankRecord) -> dict[int, int]:
    fixed = record.read_apart(Source.FIXED_SEED)
    if fixed is None or not fixed.has_keys:
        return {}
    read, fields = fixed.reads[0], [name for name, each in fixed.columns.items() if each.kind in FIELD_KINDS]
    contents = Identity("contents", tuple(fields), is_stable=True, is_exact=True).of(read).values
    return (
        dict(zip(read.columns[KEY].values.tolist(), contents.tolist(), strict=False))
        if len(contents) == read.rows
        else {}
    )
