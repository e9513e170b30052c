"""One loader's answers: within each process, and across its ranks."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from loadaudit.auditor.ledger.answers import Answer, Different, Pattern, Unknown, weakest
from loadaudit.auditor.verify.accounts.across_ranks import AcrossRanks
from loadaudit.auditor.verify.accounts.answers import Answers
from loadaudit.auditor.verify.accounts.one_process import judge_process
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.accounts.replicas import replicas_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.run import LoaderStarted, RankAsked, TrainingSeen
from loadaudit.runtime.origins import USER

OTHER_RANKS = "other ranks run elsewhere or read no loader; `loadaudit report` merges the nodes' reports"
UNSHARDED_GUESS = "it asks for its rank but does not shard; pass --ranks if nothing else, such as a trainer, does"
_SKIPS_BATCHES = "each step draws a batch for every rank, and which of them it uses cannot be seen"


def reads_everything(answer: Answer) -> bool:
    return isinstance(answer, Different) and answer.pattern in (Pattern.IN_STEP, Pattern.ALL_READ_EVERYTHING)


class Accounts:
    def __init__(self, loader: LoaderRecord) -> None:
        self._loader, self._recording = loader, loader.recording

    @cached_property
    def ranks(self) -> list[RankRecord]:
        """Those of this machine, where it ran as several."""
        run = self._loader.ranks_run
        if run is None:
            return []
        numbers = sorted({each.reader.rank for each in self._loader.of(LoaderStarted, run)})
        return [RankRecord(self._loader, run, rank) for rank in numbers]

    @cached_property
    def alone(self) -> RankRecord:
        """A factory's single process, or a command's first rank."""
        if self._recording.is_command and self.ranks:
            return self.ranks[0]
        return RankRecord(self._loader, self._recording.probed, self._loader.started.reader.rank)

    @property
    def world(self) -> int:
        return max((each.world for each in self.ranks[0].of(LoaderStarted)), default=1) if self.ranks else 1

    @cached_property
    def replicas(self) -> dict[int, int]:
        """For each rank, the lowest one that shares its batches by design."""
        if self._loader.facts.dispatches:
            return dict.fromkeys(range(self.world), 0)
        return replicas_of(self.ranks, self.world)

    @cached_property
    def data_parallel(self) -> list[RankRecord]:
        """One rank of each replica."""
        return list({self.replicas[each.rank]: each for each in reversed(self.ranks)}.values())[::-1]

    @property
    def has_ranks_elsewhere(self) -> bool:
        is_split = self._loader.trains or (self.alone.sampler.replicas or 1) > 1
        return is_split and len(self.data_parallel) < len(set(self.replicas.values()))

    @cached_property
    def why_ranks_are_unknown(self) -> str | None:
        run = self._loader.ranks_run
        if run and not self._recording.is_command and not run.ran_to_its_end:
            hint = "; pass --ranks to see why" if run.is_guess else ""
            return f"the loader asks for its rank, but its ranks did not run to their end{hint}"
        return OTHER_RANKS if self.has_ranks_elsewhere else None

    @cached_property
    def across_ranks(self) -> Answers | None:
        """None where one rank is owed all the data."""
        why = self.why_ranks_are_unknown
        if len(self.data_parallel) < 2 or (why and not self.has_ranks_elsewhere):
            return Answers(Unknown(why), Unknown(why)) if why else None
        answers = AcrossRanks(self.data_parallel, None if self._recording.is_command else self.alone).judge()
        if reads_everything(answers.repeats):
            if not self._loader.trains:
                return None  # Every rank evaluates on all of it.
            why = self._why_all_may_read_everything or why
            if self._why_all_may_read_everything:
                answers = replace(answers, repeats=Unknown(self._why_all_may_read_everything))
        if why:
            repeats = answers.repeats if isinstance(answers.repeats, Different) else Unknown(why)
            return replace(answers, repeats=repeats, losses=Unknown(why))
        return answers

    @cached_property
    def _why_all_may_read_everything(self) -> str | None:
        first = self.ranks[0]
        if any(each.batches_per_step == self.world for each in first.of(TrainingSeen)):
            return _SKIPS_BATCHES
        # A loader may ask only to log, and be given its sampler by a trainer.
        asks = [each for each in self._recording.of(RankAsked) if each.stack and each.stack[0].origin == USER]
        means_to_shard = first.sampler.replicas or (asks and not first.is_indexed)
        return UNSHARDED_GUESS if first.run.is_guess and not means_to_shard else None

    @cached_property
    def processes(self) -> list[Answers]:
        """The first is that of `alone`."""
        is_alone = not self._recording.is_command or self.across_ranks is None
        found = [judge_process(self.alone, is_alone)]
        if self.why_ranks_are_unknown in (None, OTHER_RANKS):
            others = [each for each in self.data_parallel if each is not self.alone and each.epoch.selection.rows]
            found += [judge_process(each, is_alone=False) for each in others]
        return found

    @cached_property
    def every(self) -> list[Answers]:
        """Those across the ranks first."""
        return [*filter(None, [self.across_ranks]), *self.processes]

    @property
    def repeats(self) -> Answer:
        # Where the ranks together are clear of repeats, so is each of them.
        if self.across_ranks and not any(isinstance(each.repeats, Different) for each in self.processes):
            return self.across_ranks.repeats
        return weakest(each.repeats for each in self.every)

    @property
    def losses(self) -> Answer:
        return weakest(each.losses for each in self.every if each.losses)


def accounts_of(loader: LoaderRecord) -> Accounts:
    return loader.derived(Accounts)
