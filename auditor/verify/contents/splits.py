"""Which loaders evaluate, and how many of their samples are trained on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Different, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import tally
from loadaudit.auditor.ledger.leakage import strongest
from loadaudit.auditor.ledger.table import joined
from loadaudit.auditor.ledger.terms import Aspect, Splits, Terms
from loadaudit.auditor.verify.contents.profiles import Profile, entropy, profiles_of
from loadaudit.auditor.verify.contents.surveys import Survey, ranks_survey_of, survey_of
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.contents import BatchSeen, Form, TargetsSeen
from loadaudit.runtime.events.dry_run import DryRunEnded
from loadaudit.runtime.events.run import ReadFailed, ReadUnasked
from loadaudit.runtime.events.samples import Kind
from loadaudit.runtime.plan import Task
from loadaudit.runtime.survey.origins import FILE, ORIGINS, RAW

_TOKEN_BITS_UNSEEN = 5.0
"""A scan has no batches to measure it in. This lets spans of 32 count, and those of 8 only in a small set."""


@dataclass(frozen=True)
class Overlap:
    """Of one evaluation loader with one training loader."""

    answer: Answer
    training: LoaderRecord
    coverage: float | None = None
    """The share of the training samples that was compared, where that is known."""
    is_after_restart: bool = False
    is_one_source: bool = False
    """Both are one function, asked for the same split."""
    is_of_rows: bool = False
    """Its examples are rows of the two surveys."""

    @property
    def is_everything(self) -> bool:
        counts = self.answer.counts
        if not (isinstance(self.answer, Different) and counts):
            return self.is_one_source
        expected = counts.delivered * (self.coverage or 1)
        return (counts.repeated or 0) >= tolerances.EXACT * expected - tolerances.SIGMAS * math.sqrt(
            expected * (1 - (self.coverage or 1))
        )

    @property
    def not_ruled_out(self) -> float | None:
        """The largest share of leaked samples that the comparison could have missed."""
        counts = self.answer.counts
        if self.coverage is None or counts is None:
            return None
        compared = max(counts.delivered * self.coverage, 1e-9)
        needed = tolerances.RULED_OUT + counts.natural
        if counts.method == "token spans":
            needed += tolerances.leaked_in_part(compared) - tolerances.FEWEST_LEAKED
        return min(needed / compared, 1)


def training_loaders(recording: Recording) -> list[LoaderRecord]:
    return [each for each in recording.loaders if each.trains]


def is_presumed(loader: LoaderRecord) -> bool:
    """The program has made it, and has not yet shown what for."""
    is_unused = bool(loader.of(ReadUnasked)) or (loader.recording.is_scan and loader.recording.is_command)
    return is_unused and loader.role == "other"


def may_evaluate(loader: LoaderRecord) -> bool:
    return (loader.role == "evaluation" or is_presumed(loader)) and bool(training_loaders(loader.recording))


def evaluation_loaders(recording: Recording) -> list[LoaderRecord]:
    return [each for each in recording.loaders if may_evaluate(each)]


def holds_out(loader: LoaderRecord) -> bool:
    """It evaluates, and not on the training set."""
    return may_evaluate(loader) and not overlap_of(loader).is_everything


def severity_for(loader: LoaderRecord) -> str | None:
    """A shuffled loader that has not been used yet may be for a later stage of the training."""
    return "note" if is_presumed(loader) and any(each.is_shuffled for each in survey_of(loader).announced) else None


def unread(loader: LoaderRecord) -> str | None:
    return next((f"it could not be read: {each.why}" for each in loader.of(ReadFailed)), None)


def overlap_of(loader: LoaderRecord) -> Overlap:
    """With the training loader that shows most."""
    return loader.derived(_worst_overlap)


def _worst_overlap(loader: LoaderRecord) -> Overlap:
    found = list(_overlaps(loader))
    leaks = [each for each in found if isinstance(each.answer, Different)]
    if leaks:
        worst = strongest([each.answer for each in leaks])
        return next(each for each in leaks if each.answer is worst)
    return min(found, key=lambda each: (isinstance(each.answer, Same), each.coverage or 0))


def _overlaps(loader: LoaderRecord) -> Iterator[Overlap]:
    recording = loader.recording
    for training in training_loaders(recording):
        yield _overlap(loader, survey_of(loader), training, survey_of(training))
        ours, theirs = ranks_survey_of(loader), ranks_survey_of(training)
        if ours and theirs:
            yield _overlap(loader, ours, training, theirs)
    for training in training_loaders(recording.restarted) if recording.restarted else ():
        resumed = _overlap(loader, survey_of(loader), training, survey_of(training))
        if isinstance(resumed.answer, Different):
            yield replace(resumed, training=training_loaders(recording)[0], is_after_restart=True, is_of_rows=False)


def _overlap(loader: LoaderRecord, ours: Survey, training: LoaderRecord, theirs: Survey) -> Overlap:
    terms = Terms(splits=_describe(loader, ours, training, theirs))
    pairs = [
        (ours.rows, theirs.rows),
        (ours.rows, theirs.origins),
        (ours.origins, theirs.origins),
        (ours.origins, theirs.rows),
    ]
    if not (ours.rows.is_whole and theirs.rows.is_whole):
        pairs += [(ours.rows if ours.rows.rows else ours.delivered, theirs.delivered), (ours.delivered, theirs.rows)]
    answers = [compare(given, due, Aspect.SHARED, terms) if given.rows and due.rows else None for given, due in pairs]
    by_rows, by_keys = answers[0], None
    if ours.keys and theirs.keys and ours.dataset & theirs.dataset:
        by_keys = compare(ours.keys, theirs.keys, Aspect.SHARED)
    known = [each for each in (*answers, by_keys) if each]
    answer = strongest(known) if known else Unknown("no samples were read of both")
    if isinstance(answer, Same) and answer is by_keys:
        # Different indices may still hold copies, and the contents say how far that is known.
        by_contents = strongest([each for each in answers if each])
        if isinstance(by_contents, Same) and _coverage(by_contents, theirs) == 1:
            answer = by_contents
    if isinstance(answer, Unknown):
        failures = (
            each.failure for own in (loader, training) for each in own.of(DryRunEnded) if each.task is Task.SURVEY
        )
        answer = next((Unknown(f"reading its samples apart failed: {why}") for why in failures if why), answer)
    is_one_source = bool(loader.facts.source) and loader.facts.source == training.facts.source
    # A function that takes no name of a split may be told which by anything.
    is_one_source &= not loader.facts.source.endswith("()")
    return Overlap(
        answer, training, _coverage(answer, theirs), is_one_source=is_one_source, is_of_rows=answer is by_rows
    )


def _coverage(answer: Answer, training: Survey) -> float | None:
    counts = answer.counts
    if counts is None or not counts.expected:
        return None
    if not training.size:
        return _coverage_of_draws(training)
    one_in = training.keys.one_in if training.keys and counts.is_by_keys else 1
    return 1 if training.rows.is_whole and not counts.has_gaps else min(counts.expected * one_in / training.size, 1)


def _coverage_of_draws(training: Survey) -> float | None:
    """Of a loader that comes back to its data: the chance that a further draw has been seen, by Good and Turing."""
    delivered = training.delivered
    spans = [name for name, each in delivered.columns.items() if each.kind is Kind.SPANS]
    name = spans[0] if spans else max(delivered.columns, key=lambda name: delivered.columns[name].width, default=None)
    reads = [read.columns[name] for read in delivered.reads if name in read.columns]
    one_in = max((each.one_in for each in reads), default=1)
    times = tally(joined([each.thinned(one_in).values for each in reads]))[1]
    seen = 1 - float((times == 1).sum() / max(times.sum(), 1))
    comes_back = training.records[0].sampler.with_replacement or (len(times) and float(np.median(times)) > 1)
    return seen if comes_back else None


def _describe(loader: LoaderRecord, ours: Survey, training: LoaderRecord, theirs: Survey) -> Splits:
    profiles = profiles_of(training)
    varying = (ours.varying or frozenset()) | (theirs.varying or frozenset())
    if theirs.varying is None and not training.recording.is_scan:
        columns = theirs.delivered.columns
        varying |= {name for name, each in columns.items() if each.kind is Kind.ARRAY and name not in ORIGINS}
    whole = {name for each in ours.announced for name in each.whole_origins}
    read = max(theirs.rows.rows, theirs.delivered.rows)
    is_stream = any(each.size is None for each in ours.announced)
    return Splits(
        varying=varying,
        whole_origins=frozenset({FILE, RAW} if is_stream else whole),
        bits={path: each.bits for path, each in profiles.items()},
        has_pictures=is_stream or any(each.has_pictures for each in ours.announced),
        token_bits=_token_bits(loader, training),
        coverage=min(read / theirs.size, 1) if theirs.size else _coverage_of_draws(theirs) or 1,
        is_drawn=theirs.records[0].sampler.with_replacement,
    )


def _token_bits(loader: LoaderRecord, training: LoaderRecord) -> float:
    """Nothing where a row is scored by a label: sequences of one user may then rightly overlap."""
    if not loader.of(BatchSeen):
        columns = survey_of(loader).rows.columns.values()
        return 0 if any(each.kind is Kind.NUMBER for each in columns) else _TOKEN_BITS_UNSEEN
    fields = profiles_of(loader).values()
    tokens = next((each for each in profiles_of(training).values() if each.form is Form.TOKENS), None)
    has_other_input = any(each.form is Form.IMAGE or (each.form is Form.ARRAY and each.is_float) for each in fields)
    has_label = any(each.form in (Form.INTEGER, Form.NUMBER) for each in fields)
    has_token_targets = any(each.form is Form.TARGETS or "labels" in each.path for each in fields if each.shape)
    learns_tokens = has_token_targets and any(each.are_tokens for each in training.of(TargetsSeen))
    return 0 if tokens is None or has_other_input or (has_label and not learns_tokens) else _bits_of_a_token(tokens)


def _bits_of_a_token(tokens: Profile) -> float:
    """Without the commonest, which is the padding where there is any."""
    values = tokens.excerpt.ravel()
    kinds, times = np.unique(values, return_counts=True)
    return entropy(values[values != kinds[times.argmax()]]) if len(kinds) > 1 else 0
