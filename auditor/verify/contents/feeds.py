"""The digest by which a later report can tell whether a loader still feeds the model the same."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Different, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import FIELD_KINDS, UNREAD, distinct
from loadaudit.auditor.ledger.leakage import PATH
from loadaudit.auditor.ledger.table import KEY, Array, Selection, joined
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.report.contents import Feed, FieldDigest
from loadaudit.auditor.report.data_changes import FIRST_START
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.contents.profiles import Profile, field_name, profiles_of
from loadaudit.auditor.verify.contents.surveys import Survey, survey_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import BatchSeen, ChanceSeen, Form, Tried
from loadaudit.runtime.events.run import OwnFault
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.survey.origins import ORIGINS

_MAX_FIELDS, _SKETCH, _BATCHES = 24, 64, 16
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _digest(values: Array) -> str:
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()[:12]


def _starts(values: Array) -> list[str]:
    read = int(np.argmax(values == UNREAD)) if (values == UNREAD).any() else len(values)
    return [_digest(values[: FIRST_START << doubling]) for doubling in range((read // FIRST_START).bit_length())]


def feed_of(loader: LoaderRecord) -> Feed | None:
    chances, survey = loader.of(ChanceSeen), survey_of(loader)
    if not chances or not loader.of(BatchSeen) or loader.recording.of(OwnFault):
        return None
    record, profiles = survey.records[0], profiles_of(loader)
    feed = Feed(
        samples=survey.size,
        delivered=_delivered(survey),
        batch_size=loader.facts.batch_size or None,
        reshuffles=_reshuffles(record),
        chance_in_data=next((each.in_data for each in chances if each.in_data), ""),
        chance_in_order=next((each.in_order for each in chances if each.in_order), ""),
        chance_in_draws=next((each.in_draws for each in chances if each.in_draws), ""),
    )
    if record.hidden_readers:
        feed.chance_in_order = feed.chance_in_draws = "it has threads or processes of its own"
    seen = max((each.rows for each in profiles.values()), default=0)
    feed.is_fair_sample = (
        record.sampler.shuffles or loader.facts.draws or seen >= (feed.delivered or np.inf) * tolerances.EXACT
    )
    _add_samples(feed, survey, {path for path, each in profiles.items() if each.form is Form.PATH})
    if record.keys and record.keys.reads and record.is_indexed:
        feed.index_order = _starts(record.keys.reads[0].columns[KEY].values.astype(np.uint64) + np.uint64(2))
    feed.batches = {
        field_name(path): _batches(each, loader) for path, each in profiles.items() if each.form is not Form.PATH
    }
    for tried in survey.firsts(Tried)[:1]:
        feed.fixed_batches = {
            field_name(each.name): each.digests for each in tried.fields if each.form is not Form.PATH
        }
    return feed


def _batches(profile: Profile, loader: LoaderRecord) -> list[str]:
    """Of the first epoch alone: where the next one starts depends on how long the timing took."""
    record = survey_of(loader).records[0]
    events = record.of(BatchSeen)[: min(_BATCHES, record.epochs[0].received.batches if record.epochs else 0)]
    return [field.digest for event in events for field in event.fields if field.name == profile.path]


def _delivered(survey: Survey) -> int | None:
    epochs = [each.keys if each.keys and each.keys.is_whole else each.epoch.selection for each in survey.records]
    return sum(each.rows for each in epochs) if all(each.is_whole for each in epochs) else None


def _reshuffles(record: RankRecord) -> bool | None:
    epochs = [each.received for each in record.epochs if each.received.rows]
    order = compare(epochs[1], epochs[0], Aspect.ORDER, record.terms) if epochs[1:] else Unknown("")
    return {Same: False, Different: True}.get(type(order))


def _add_samples(feed: Feed, survey: Survey, paths: set[str]) -> None:
    """A path differs between two checkouts, and so is left out."""
    is_indexed = bool(survey.announced) and all(each.indices for each in survey.announced)
    selection = survey.rows if is_indexed or survey.rows.is_whole else survey.delivered
    # A map-style dataset is surveyed with a fixed seed.
    unpinned = frozenset(name for each in survey.announced for name in each.unpinned)
    unsteady = unpinned if selection is survey.rows and survey.size and survey.records[0].is_indexed else survey.varying
    if unsteady is None and feed.chance_in_draws:
        unsteady = frozenset(name for name, each in selection.columns.items() if each.kind is Kind.ARRAY)
    names = [name for name, each in selection.columns.items() if each.kind in FIELD_KINDS]
    names = [name for name in names if name not in {PATH, *paths, *(unsteady or ())}][:_MAX_FIELDS]
    is_once = _first_of_each_index(selection) if is_indexed else slice(None)
    received = survey.records[0].epochs[0].received.reads[:1] if survey.records[0].epochs else ()
    columns = {}
    for name in names:
        values = joined([read.columns[name].values for read in selection.reads if name in read.columns])
        if len(values) != selection.rows:
            continue
        columns[name] = values[is_once]
        digest = _field_digest(name if name in ORIGINS else field_name(name), columns[name], selection, is_indexed)
        digest.is_origin = name in ORIGINS
        if selection.columns[name].kind is Kind.NUMBER or len(distinct(columns[name])) < len(columns[name]) / 2:
            digest.sketch = []  # Few values could be guessed from their digests.
        if name not in (survey.varying or ()) and (survey.varying is not None or not feed.chance_in_draws):
            digest.order = next((_starts(read.columns[name].values) for read in received if name in read.columns), [])
        feed.fields.append(digest)
    if fields := [values for name, values in columns.items() if name not in ORIGINS]:
        feed.rows = _field_digest("", _mixed(fields), selection, is_indexed)
        feed.rows.sketch, feed.compared = [], len(fields[0])
    if is_indexed:
        feed.indices = _digest(np.array([int(each.indices, 16) for each in survey.announced], np.uint64))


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
