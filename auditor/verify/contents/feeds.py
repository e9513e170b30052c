"""The digest by which a later report can tell whether a loader still feeds the model the same."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Different, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import FIELD_KINDS, UNREAD, Identity, distinct
from loadaudit.auditor.ledger.leakage import PATH
from loadaudit.auditor.ledger.table import KEY, Array, Selection, joined
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.report.contents import Feed, FieldDigest
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.contents.profiles import Profile, field_name, profiles_of
from loadaudit.auditor.verify.contents.surveys import Survey, survey_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import BatchSeen, ChanceSeen, DatasetDescribed, Form, Tried
from loadaudit.runtime.events.run import OwnFault
from loadaudit.runtime.events.samples import Kind, Shuffled
from loadaudit.runtime.survey.origins import ORIGINS

_MAX_FIELDS, _SKETCH, _BATCHES = 24, 64, 16
_FIRST_START, _SHORT_STARTS = 8, 3
"""The rows in the first of a series of digests, each later one of which has twice as many."""
_AT_ONCE = 2**16
_NOT_BY_BATCH = (Form.PATH, Form.INTEGER, Form.NUMBER)
"""The few numbers of one batch could be guessed from their digest."""
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _digest(values: Array) -> str:
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()[:12]


def _starts(values: Array) -> list[str]:
    read = int(np.argmax(values == UNREAD)) if (values == UNREAD).any() else len(values)
    return _starts_of_all(values[:read])


def _starts_of_all(values: Array) -> list[str]:
    """A part at a time, since an epoch may have millions of indices."""
    running, done, found = hashlib.sha256(), 0, []
    for doubling in range((len(values) // _FIRST_START).bit_length()):
        end = _FIRST_START << doubling
        for start in range(done, end, _AT_ONCE):
            running.update(values[start : min(start + _AT_ONCE, end)].astype("<u8").tobytes())
        done = end
        found.append(running.hexdigest()[:12])
    return found


def feed_of(loader: LoaderRecord) -> Feed | None:
    """None unless the run has shown, without a fault of ours, what it leaves to chance."""
    if not loader.of(ChanceSeen) or not profiles_of(loader) or loader.recording.of(OwnFault):
        return None
    survey, profiles = survey_of(loader), profiles_of(loader)
    record = survey.records[0]
    feed = Feed(samples=survey.size, in_epoch=_rows_in_epoch(survey), batch_size=loader.facts.batch_size or None)
    _add_chances(feed, loader)
    seen = max((each.rows for each in profiles.values()), default=0)
    has_seen_all = feed.in_epoch is not None and seen >= tolerances.EXACT * feed.in_epoch
    feed.is_fair_sample = record.sampler.shuffles or loader.facts.draws or has_seen_all
    # A path differs between two checkouts.
    _add_samples(feed, survey, left_out={path for path, each in profiles.items() if each.form is Form.PATH})
    if record.keys and record.keys.reads and record.is_indexed:
        feed.index_order = _starts_of_all(record.keys.reads[0].columns[KEY].values)
    for path, profile in profiles.items():
        if profile.form not in _NOT_BY_BATCH:
            feed.batches[field_name(path)] = _batches(profile, loader)
    for tried in survey.firsts(Tried)[:1]:
        feed.fixed_batches = {
            field_name(each.name): each.digests for each in tried.fields if each.form not in _NOT_BY_BATCH
        }
    return feed


def _add_chances(feed: Feed, loader: LoaderRecord) -> None:
    chances, record = loader.of(ChanceSeen), survey_of(loader).records[0]
    feed.chance_in_data = next((each.in_data for each in chances if each.in_data), "")
    feed.chance_in_order = next((each.in_order for each in chances if each.in_order), "")
    feed.chance_in_draws = next((each.in_draws for each in chances if each.in_draws), "")
    if record.hidden_readers:
        feed.chance_in_order = feed.chance_in_draws = "it has threads or processes of its own"
    feed.reshuffles = _reshuffles(record)
    if feed.reshuffles is False and feed.chance_in_order and (record.sampler.shuffles or record.of(Shuffled)):
        feed.reshuffles = None  # A few shards may come in one order twice.
    lengths = [each.length for each in loader.of(DatasetDescribed)]
    is_listed = "SubsetRandomSampler" in record.sampler.chain
    if record.is_indexed and not is_listed and (feed.samples or 0) < max(filter(None, lengths), default=np.inf):
        feed.chance_in_data = feed.chance_in_data or feed.chance_in_order  # Its sampler draws only some.


def _batches(profile: Profile, loader: LoaderRecord) -> list[str]:
    """Of the first epoch alone: where the next one starts depends on how long the timing took."""
    record = survey_of(loader).records[0]
    events = record.of(BatchSeen)[: min(_BATCHES, record.epochs[0].received.batches if record.epochs else 0)]
    return [field.digest for event in events for field in event.fields if field.name == profile.path]


def _rows_in_epoch(survey: Survey) -> int | None:
    epochs = [each.keys if each.keys and each.keys.is_whole else each.epoch.selection for each in survey.records]
    return sum(each.rows for each in epochs) if all(each.is_whole for each in epochs) else None


def _reshuffles(record: RankRecord) -> bool | None:
    epochs = [each.received for each in record.epochs if each.received.rows]
    order = compare(epochs[1], epochs[0], Aspect.ORDER, record.terms) if epochs[1:] else Unknown("")
    return {Same: False, Different: True}.get(type(order))


def _add_samples(feed: Feed, survey: Survey, left_out: set[str]) -> None:
    record = survey.records[0]
    is_indexed = bool(survey.announced) and all(each.indices for each in survey.announced)
    selection = survey.rows if is_indexed or survey.rows.is_whole else survey.delivered
    left_out = {PATH, *left_out, *_unsteady_fields(feed, survey, selection)}
    names = [name for name, each in selection.columns.items() if each.kind in FIELD_KINDS and name not in left_out]
    is_once = _first_of_each_index(selection) if is_indexed else slice(None)
    fields = []
    for name in names[:_MAX_FIELDS]:
        values = joined([read.columns[name].values for read in selection.reads if name in read.columns])
        if len(values) != selection.rows:
            continue
        digest = _field_digest(name if name in ORIGINS else field_name(name), values[is_once], selection, is_indexed)
        digest.is_origin, digest.order = name in ORIGINS, _order_of(name, feed, survey)
        if selection.columns[name].kind is Kind.NUMBER or len(distinct(values)) < len(values[is_once]) / 2:
            _hide_few_values(digest)
        feed.fields.append(digest)
        if name not in ORIGINS:
            fields.append(values[is_once])
    if fields:
        feed.rows, feed.compared = _field_digest("", _mixed(fields), selection, is_indexed), len(fields[0])
        _hide_few_values(feed.rows)
    if is_indexed:
        feed.indices = _digest(np.array([int(each.indices, 16) for each in survey.announced], np.uint64))
    elif not _has_fixed_samples(record, names):
        feed.chance_in_data = feed.chance_in_data or feed.chance_in_draws


def _unsteady_fields(feed: Feed, survey: Survey, selection: Selection) -> frozenset[str]:
    """Those that another run would give otherwise."""
    if selection is survey.rows and survey.records[0].is_indexed:  # It was read with a fixed seed.
        return frozenset(name for each in survey.announced for name in each.unpinned)
    if survey.varying is None and feed.chance_in_draws:
        return frozenset(name for name, each in selection.columns.items() if each.kind is Kind.ARRAY)
    return survey.varying or frozenset()


def _has_fixed_samples(record: RankRecord, names: Sequence[str]) -> bool:
    """Whether other reads have given nothing but what one whole read has, so that chance does not pick the samples."""
    identity = Identity("contents", tuple(names), is_stable=True, is_exact=True)
    pairs = [(whole, other) for whole, other in record.terms.controls if whole.is_whole]
    return bool(pairs) and all(np.isin(identity.values(other), identity.values(whole)).all() for whole, other in pairs)


def _order_of(name: str, feed: Feed, survey: Survey) -> list[str]:
    epochs = survey.records[0].epochs
    may_vary = name in survey.varying if survey.varying is not None else bool(feed.chance_in_draws)
    reads = epochs[0].received.reads[:1] if epochs and not may_vary else ()
    return next((_starts(read.columns[name].values) for read in reads if name in read.columns), [])


def _hide_few_values(digest: FieldDigest) -> None:
    """A label, or a short run of labels, could be guessed from its digest."""
    digest.sketch, digest.starts, digest.order = [], digest.starts[_SHORT_STARTS:], digest.order[_SHORT_STARTS:]


def _first_of_each_index(selection: Selection) -> Array | slice:
    """Ranks may each survey the whole dataset, or pad their shares."""
    if len(selection.reads) < 2 or not selection.has_keys:
        return slice(None)
    return np.sort(np.unique(joined([read.columns[KEY].values for read in selection.reads]), return_index=True)[1])


def _field_digest(name: str, values: Array, selection: Selection, is_indexed: bool) -> FieldDigest:
    digest = FieldDigest(name)
    if selection.is_whole and not (values == UNREAD).any():
        digest.total = _digest(np.sort(values))
    if is_indexed:
        digest.starts = _starts(values[: selection.reads[0].rows])
    digest.sketch = (distinct(values)[:_SKETCH] >> np.uint64(24)).tolist()
    return digest


def _mixed(columns: Sequence[Array]) -> Array:
    """The same for any order of the fields."""
    return np.add.reduce([(each ^ (each >> np.uint64(29))) * _ODD for each in columns])  # type: ignore[no-any-return]
