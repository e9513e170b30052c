"""Repeats and losses of all ranks together, against a single process where one was run."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Different, Pattern, Same, Unknown, best_evidence, is_blurred
from loadaudit.auditor.ledger.compare import compare, distinct_keys
from loadaudit.auditor.ledger.table import KEY, Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.verify.accounts.answers import Answers
from loadaudit.auditor.verify.accounts.datasets import ignores_index, is_one_dataset
from loadaudit.auditor.verify.accounts.one_process import as_drawn, of_shards, owed_nothing, with_fixed_seed
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.accounts.samplers import lost_keys, repeated_keys
from loadaudit.runtime.events.samples import Kind, Source

NO_REFERENCE = "nothing says how many samples the ranks should share; verify a factory with --ranks"


class AcrossRanks:
    def __init__(self, records: list[RankRecord], single: RankRecord | None) -> None:
        """`records` has one rank of each replica. `single` is a factory's run as one process."""
        self._records, self._single = records, single
        # A rank that gets nothing shows nothing of its loader.
        self._first = next((each for each in records if each.inner), records[0])
        self._fed = [each for each in records if each.epoch.selection.rows] or records
        self._given = Selection.together(each.epoch.selection for each in records).without_keys()

    def judge(self) -> Answers:
        if not all(each.epoch.selection.reads for each in self._records):
            nothing = Unknown("some ranks received no batch before the run ended")
            return Answers(nothing, nothing)
        if self._first.is_indexed and ignores_index(self._first):
            terms = replace(self._terms, with_replacement=True)
            repeats = compare(self._given, self._given, Aspect.REPEATS, terms)
            return Answers(repeats, compare(self._given, self._given, Aspect.LOSSES, terms))
        if self._first.loader.facts.draws:
            return Answers(as_drawn(self._first, self._by_contents(Aspect.REPEATS)), owed_nothing(self._given))
        answers = self._by_keys() if self._keys else None
        answers = answers or Answers(self._by_contents(Aspect.REPEATS), self._lost_contents())
        return answers if isinstance(answers.repeats, Different) else self._with_later_epochs(answers)

    @cached_property
    def _terms(self) -> Terms:
        first, ranks, batch = self._first, len(self._records), self._given.widest_batch
        allowed = tolerances.padding if first.is_indexed else tolerances.stream_padding
        controls = [pair for each in (first, self._single) if each for pair in each.terms.controls]
        return replace(
            first.terms,
            slack=allowed(ranks, sum(each.readers for each in self._records), batch),
            controls=tuple(controls),
            between_ranks=True,
            hidden_readers=0,
        )

    @cached_property
    def _keys(self) -> Selection | None:
        keys = [each.keys for each in self._fed]
        return Selection.together(each for each in keys if each) if all(keys) else None

    @cached_property
    def _is_one_dataset(self) -> bool | None:
        is_one = is_one_dataset([*self._fed, *filter(None, [self._single])])
        # A sampler that splits by rank takes it for granted.
        return True if is_one is None and all(each.sampler.replicas for each in self._fed) else is_one

    def _by_keys(self) -> Answers | None:
        assert self._keys
        keys, terms, sampler = self._keys, replace(self._terms, controls=()), self._first.sampler
        promised = self._promised
        if not self._is_one_dataset:
            if self._single or not (promised and sampler.covers_dataset):
                return None
            # Each rank has made its own data, as a script with no seed does. The contents show whether they overlap.
            repeats = self._by_contents(Aspect.REPEATS)
            is_clear = isinstance(repeats, Same)
            return Answers(
                repeats, lost_keys(self._fed, keys, promised, repeats, terms) if is_clear else Unknown(NO_REFERENCE)
            )
        due = self._keys_of_single if self._single else promised
        repeats = repeated_keys(keys, due, sampler, terms)
        if isinstance(repeats, Same) and not sampler.repeats_on_purpose:
            contents = self._by_contents(Aspect.REPEATS)
            # A record can differ between the ranks in something that is no part of the sample.
            are_indices = keys.columns[KEY].kind is Kind.INDEX
            if isinstance(contents, Different) and (contents.pattern is Pattern.IN_STEP or not are_indices):
                return Answers(contents, self._lost_contents())
        if due is None:
            return Answers(repeats, Unknown(NO_REFERENCE, repeats.counts))
        if self._single and not sampler.repeats_on_purpose:
            return Answers(repeats, compare(keys, due, Aspect.LOSSES, replace(terms, may_repeat=sampler.may_draw)))
        return Answers(repeats, lost_keys(self._fed, keys, due, repeats, terms))

    @cached_property
    def _keys_of_single(self) -> Selection | None:
        """With what its `drop_last` has left out, where it gets each index once."""
        assert self._single
        keys, promised = self._single.keys, self._single.promised
        is_each_once = keys and promised and distinct_keys(keys) == keys.rows
        if keys and promised and is_each_once and 0 < promised.rows - keys.rows <= self._single.terms.slack:
            return promised
        return keys

    @cached_property
    def _promised(self) -> Selection | None:
        """What all ranks are owed. Ranks that each have a `Subset` of their own can only be seen to cover the whole."""
        owed = [each.promised for each in self._fed]
        first, inner = owed[0], self._first.inner
        if first is None or inner is None or not all(owed):
            return None
        if inner.size == inner.whole_size and not self._first.read_apart(Source.SUBSET):
            return first
        if all(each and isinstance(compare(each, first, Aspect.SAMPLES), Same) for each in owed[1:]):
            return first
        listed = sum(each.rows for each in owed if each)
        if inner.whole_size and abs(listed - inner.whole_size) <= self._terms.slack:
            return Selection.of_indices(inner.whole_size, first.one_in)
        return None

    @cached_property
    def _reference(self) -> RankRecord | None:
        """The process whose single reader gets what all ranks are owed."""
        inner = self._first.inner
        return self._first if inner and inner.is_dealt_to_ranks and not self._single else self._single

    def _by_contents(self, aspect: Aspect) -> Answer:
        reference, given = self._reference, self._given
        due = reference.everything.without_keys() if reference else None
        second = reference.read_apart(Source.ONE_READER, 1) if reference and not reference.is_indexed else None
        terms = replace(self._terms, second_due=second)
        answers = [compare(given, due, aspect, terms)]
        fixed = [each.read_apart(Source.FIXED_SEED) for each in self._fed]
        if all(fixed) and is_blurred(answers[0]):
            fixed_due = (
                self._single.read_apart(Source.FIXED_SEED, 0 if self._single.is_indexed else 1)
                if self._single
                else None
            )
            answers += with_fixed_seed(given, Selection.together(filter(None, fixed)), fixed_due, aspect, terms)
        if not given.is_whole and not terms.is_endless:
            shards = self._single.read_apart(Source.SHARDS, 1) if self._single else None
            answers += of_shards(self._records, shards, aspect, terms)
        return best_evidence(answers)

    def _lost_contents(self) -> Answer:
        keys = self._single.keys if self._single else None
        if keys and keys.rows - distinct_keys(keys) > self._terms.slack and not self._terms.with_replacement:
            return Unknown("a single process repeats samples too, so it does not show what the ranks are owed")
        if self._reference:
            return self._by_contents(Aspect.LOSSES)
        # Each rank's single reader shows what its workers lose, though not what the split between the ranks does.
        if not self._first.is_indexed and all(each.epoch.takes_every_batch for each in self._fed):
            due = Selection.together(each.everything for each in self._records).without_keys()
            if isinstance(answer := compare(self._given, due, Aspect.LOSSES, self._terms), Different):
                is_shorter = due.rows - self._given.rows > self._terms.slack
                return answer if is_shorter else Unknown(NO_REFERENCE)
        return Unknown(NO_REFERENCE)

    def _with_later_epochs(self, answers: Answers) -> Answers:
        """A split can be right in the first epoch alone, as with a seed of epoch times rank."""
        first = self._first
        by_keys = self._keys is not None and self._is_one_dataset
        if first.sampler.repeats_on_purpose or not isinstance(answers.repeats, Same) or answers.repeats.counts.natural:
            return answers
        for number, epochs in enumerate(zip(*(each.epochs for each in self._fed), strict=False), start=1):
            given = Selection.together(each.selection for each in epochs)
            if epochs[0] is self._fed[0].epoch or not given.is_whole:
                continue
            if by_keys and given.has_keys:
                later = repeated_keys(given.keys_alone(), None, first.sampler, replace(self._terms, controls=()))
            else:
                later = compare(given.without_keys(), None, Aspect.REPEATS, self._terms)
            was_clean = (answers.repeats.counts.repeated or 0) <= self._terms.slack
            if was_clean and isinstance(later, Different) and later.pattern.is_between_readers:
                return replace(answers, repeats=later, epoch=number)
        return answers
