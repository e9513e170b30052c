"""One loader's samples, as its surveys and its own epochs show them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from loadaudit.auditor.ledger.identity import FIELD_KINDS, identities
from loadaudit.auditor.ledger.table import KEY, Read, Selection
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.run import E
from loadaudit.runtime.events.contents import Surveyed, Tried
from loadaudit.runtime.events.samples import Kind, Samples, Source
from loadaudit.runtime.survey.recording import ORIGINS_ALONE, ROWS


class Survey:
    """Of all the ranks of one run."""

    def __init__(self, records: Sequence[RankRecord]) -> None:
        self.records = records

    def firsts(self, kind: type[E]) -> list[E]:
        """One for each rank that has any. A loader may hold several DataLoaders."""
        return [own[0] for record in self.records if (own := record.of(kind))]

    @cached_property
    def announced(self) -> list[Surveyed]:
        return self.firsts(Surveyed)

    def _read(self, source: Source, number: int) -> Selection:
        reads: list[Selection] = []
        for record in self.records:
            events = [each for each in record.of(Samples) if (each.source, each.number) == (source, number)]
            by_loader = dict.fromkeys(each.reader.iterator for each in events)
            reads += [Selection.of(each for each in events if each.reader.iterator == own) for own in by_loader]
        return Selection.together(reads)

    @cached_property
    def rows(self) -> Selection:
        return self._without_copies(self._read(Source.SURVEY, ROWS))

    @cached_property
    def origins(self) -> Selection:
        return self._without_copies(self._read(Source.SURVEY, ORIGINS_ALONE))

    @cached_property
    def delivered(self) -> Selection:
        return self._without_copies(Selection.together(each.epoch.selection for each in self.records))

    @staticmethod
    def _without_copies(selection: Selection) -> Selection:
        """Ranks that each read the whole stream count once."""
        by_contents: dict[object, Read] = {}
        for read in selection.reads:
            sums = tuple(int(each.values.sum(dtype="uint64")) for each in read.columns.values())
            by_contents.setdefault((read.rows, sums), read)
        return Selection(tuple(by_contents.values()))

    @cached_property
    def keys(self) -> Selection | None:
        """The indices that its samplers give in an epoch, and any more that the survey knows them to reach."""
        reads = [*self._read(Source.SAMPLER, 0).reads, *self.rows.reads, *self.origins.reads]
        reads = [read for read in reads if KEY in read.columns and read.columns[KEY].kind is Kind.INDEX]
        return Selection(tuple(reads)).keys_alone() if reads else None

    @cached_property
    def dataset(self) -> set[str]:
        """The digests that its dataset has on every rank."""
        digests = [set(each.dataset) for each in self.announced]
        has_one_loader = all(len(record.of(Surveyed)) <= 1 for record in self.records)
        return set.intersection(*digests) if digests and has_one_loader else set()

    @cached_property
    def size(self) -> int | None:
        """How many samples it draws from, where that is known."""
        sizes = [each.size for each in self.announced]
        if sizes and None not in sizes:
            is_split = any(each.sampler.replicas for each in self.records)
            return sum(filter(None, sizes)) if is_split else max(filter(None, sizes), default=0)
        return next((each.rows for each in (self.rows, self.delivered) if each.is_whole), None)

    @cached_property
    def varying(self) -> frozenset[str] | None:
        """The fields of its samples that augmentation changes. None where nothing shows that."""
        record = self.records[0]
        if any(each.size is not None for each in self.announced):
            names = {name for each in self.announced for name in each.varying}
            fetched = record.epoch.selection.columns
            # The trial sees the collator's randomness too, which is no part of the samples.
            tried = (field for each in self.firsts(Tried) for field in each.fields if field.changed_rows)
            return frozenset(names | {each.name for each in tried if names and each.name in fetched})
        selection = record.epoch.selection.without_keys()
        if not (selection.rows and record.terms.controls):
            return None
        exact = (each for each in identities(selection, None, record.terms.controls) if not each.span)
        stable = next((each.columns for each in exact if each.is_stable), ())
        fields = (name for name, each in selection.columns.items() if each.kind in FIELD_KINDS)
        return frozenset(
            name for name in fields if name not in stable and selection.columns[name].kind is not Kind.NUMBER
        )


def survey_of(loader: LoaderRecord) -> Survey:
    """Of a command's ranks, or of a factory's single process."""
    return loader.derived(_of_main_run)


def ranks_survey_of(loader: LoaderRecord) -> Survey | None:
    """Of a factory that was also run as several ranks."""
    accounts = accounts_of(loader)
    has_ranks = accounts.ranks and not loader.recording.is_command and accounts.ranks[0].run.ran_to_its_end
    return Survey(accounts.ranks) if has_ranks else None


def _of_main_run(loader: LoaderRecord) -> Survey:
    accounts = accounts_of(loader)
    return Survey(accounts.ranks if loader.recording.is_command and accounts.ranks else [accounts.alone])
