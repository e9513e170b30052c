"""LA932: training batches come sorted by class or by source."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from loadaudit.auditor.ledger.identity import UNREAD
from loadaudit.auditor.ledger.mixing import Mixing, mixing_of
from loadaudit.auditor.ledger.table import KEY, Read, joined
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.contents.profiles import field_name, profiles_of
from loadaudit.auditor.verify.contents.surveys import survey_of
from loadaudit.auditor.verify.contents.targets import losses_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import ACCOUNTING, watched
from loadaudit.auditor.verify.judges.same_order import something_shuffles
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import DatasetDescribed
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.plan import Task

_CONVENTIONAL = re.compile(r"\[1\]|(\['|\.)(labels?|targets?|y|cls|class|source|dataset|domain)('\])?")
"""Where no loss shows which field holds the class. Any other may be a date or an id, which rightly comes in runs."""
_FEWEST_ROWS, _FEWEST_BATCHES = 64, 4
_SHORTEST_RUN = 16
_CARRIED_OVER, _BY_CHANCE = 0.5, 4.0
"""Classes of six batches each gave 0.8, and shuffled batches of one class each 0, give or take chance."""
_RUNS_OF_A_CLASS = 1.5
"""A label of a series in time order comes in long runs too, but comes back."""


def _mixings(loader: LoaderRecord) -> dict[str, Mixing]:
    return loader.derived(_measure)


def _measure(loader: LoaderRecord) -> dict[str, Mixing]:
    record = accounts_of(loader).alone
    # The loop takes its workers' batches in turn, which would hide that each worker of a stream keeps to one class.
    reads = (record.epoch.selection if record.readers > 1 else record.epoch.received).reads
    found: dict[str, Mixing | None] = {}
    targets = {each.field for each in losses_of(loader)}
    for name, column in reads[0].columns.items() if reads else ():
        is_class = name in targets or _CONVENTIONAL.fullmatch(name)
        if is_class and column.kind in (Kind.NUMBER, Kind.TEXT) and not (column.values == UNREAD).any():
            found[f"`{field_name(name)}`"] = mixing_of(column.values, reads[0].sizes, _population(loader, name, reads))
    parts = next((each.parts for each in loader.of(DatasetDescribed)), [])
    keys = record.keys.reads[0] if record.keys and record.keys.reads else None
    if parts and keys and keys.columns[KEY].kind is Kind.INDEX and keys.columns[KEY].one_in == 1:
        sources = np.searchsorted(np.cumsum([size for _, size in parts]), keys.columns[KEY].values, "right")
        found["the source"] = mixing_of(sources, keys.sizes)
    return {name: each for name, each in found.items() if each}


def _population(loader: LoaderRecord, name: str, reads: tuple[Read, ...]) -> np.ndarray | None:
    """The start of a long epoch may hold a single class."""
    survey = survey_of(loader)
    if not all(read.is_whole for read in reads) and survey.size and name in survey.rows.columns:
        reads = survey.rows.reads
    return joined([read.columns[name].values for read in reads if name in read.columns])


def _is_sorted(loader: LoaderRecord, mixing: Mixing) -> bool:
    batches = mixing.rows / mixing.batch_size
    if mixing.rows < _FEWEST_ROWS or batches < _FEWEST_BATCHES:
        return False
    if any(each.slides or each.is_bucketed for each in profiles_of(loader).values()):
        return False
    if not (something_shuffles(loader) or accounts_of(loader).alone.sampler.may_draw):
        return mixing.runs <= _RUNS_OF_A_CLASS * mixing.classes and mixing.run_length >= _SHORTEST_RUN
    return mixing.carried_over >= max(_CARRIED_OVER, _BY_CHANCE / batches**0.5) and mixing.batch_size > 1


def _describe(name: str, mixing: Mixing) -> str:
    if mixing.run_length < _SHORTEST_RUN and mixing.carried_over >= _CARRIED_OVER:
        return f"{name} of a row is that of a row in the next batch {mixing.carried_over:.0%} more often than by chance"
    return f"{name} changes {counted(mixing.runs - 1, 'time')} in {counted(mixing.rows, 'row')}"


def _concluded(loader: LoaderRecord) -> Outcome:
    name, mixing = max(_mixings(loader).items(), key=lambda pair: pair[1].carried_over)
    return Outcome(Status.PASSED, _describe(name, mixing))


def _applies(loader: LoaderRecord) -> bool:
    return loader.trains and any(each.rows >= _FEWEST_ROWS for each in _mixings(loader).values())


@check(
    "poorly-shuffled",
    uses=(*ACCOUNTING, "Contents", "Losses", "Datasets", "Shuffles", Task.SURVEY),
    needs=[watched],
    applies=_applies,
    concludes=_concluded,
)
@each_loader
def poorly_shuffled(loader: LoaderRecord) -> Iterator[Observation]:
    recording = loader.recording
    for name, mixing in _mixings(loader).items() if loader.trains else ():
        if not _is_sorted(loader, mixing):
            continue
        shuffles = something_shuffles(loader)
        is_known_to_train = recording.is_command or recording.replays or len(recording.loaders) > 1 or shuffles
        message = "training batches come sorted, so the model forgets each class while it learns the next"
        if not is_known_to_train:
            message = "the batches come sorted, which is a fault if they are trained on"
        remedy = "shuffle the data once before it is sharded, or enlarge the shuffle buffer" if shuffles else None
        measured = f"{_describe(name, mixing)}, with batches of {mixing.batch_size:.0f}"
        yield Observation(
            message, loader.made, [measured], None if is_known_to_train else "note", remedy, summary=measured
        )
        return
