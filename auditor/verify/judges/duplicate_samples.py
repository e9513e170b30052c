"""LA910: the ledger has found samples that come more often than they are due."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger.answers import Different, Pattern, Same, Unknown
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts import wording
from loadaudit.auditor.verify.accounts.answers import Answers
from loadaudit.auditor.verify.accounts.causes import cause_across_ranks, splitting_places
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of, reads_everything
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import ACCOUNTING, how_to_read_further, watched, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord

_WORKERS_REPEAT = "workers repeat each other's samples, so an epoch holds each several times"


def _concluded(loader: LoaderRecord) -> Outcome:
    accounts = accounts_of(loader)
    answer = accounts.repeats
    if isinstance(answer, Unknown):
        return wording.undecided(answer, how_to_read_further(loader))
    if isinstance(answer, Same):
        inner = accounts.alone.inner
        return wording.no_repeats(answer, inner.size if inner else None)
    return Outcome(Status.UNDECIDED, wording.describe_repeats(answer, "readers"))


@check("duplicate-samples", uses=ACCOUNTING, needs=[watched, whole_run], concludes=_concluded)
@each_loader
def duplicate_samples(loader: LoaderRecord) -> Iterator[Observation]:
    accounts = accounts_of(loader)
    within = next((each for each in accounts.processes if isinstance(each.repeats, Different)), None)
    if within and within.record and isinstance(within.repeats, Different):
        yield _within_a_process(within.record, within.repeats, _evidence(within, "workers"))
    across = accounts.across_ranks
    if across and isinstance(across.repeats, Different) and (within is None or reads_everything(across.repeats)):
        is_split = accounts.ranks[0].sampler.replicas or not reads_everything(across.repeats)
        evidence = _evidence(across, "ranks")
        yield Observation(
            wording.RANKS_REPEAT,
            splitting_places(loader),
            [evidence, *filter(None, [cause_across_ranks(loader)])],
            remedy=wording.SPLIT_ONCE if is_split else wording.SHARD_BY_RANK,
            subject="ranks",
            summary=evidence,
        )


def _evidence(answers: Answers, readers: str) -> str:
    assert isinstance(answers.repeats, Different)
    later = f" (in epoch {answers.epoch})" if answers.epoch > 1 else ""
    return wording.describe_repeats(answers.repeats, readers) + later


def _within_a_process(record: RankRecord, answer: Different, evidence: str) -> Observation:
    message, remedy = _diagnosis(record, answer)
    made = record.loader.recording.made_at(record.inner) if record.inner else record.loader.made
    return Observation(message, made, [evidence], remedy=remedy, summary=evidence)


def _diagnosis(record: RankRecord, answer: Different) -> tuple[str, str | None]:
    pattern = answer.pattern
    if pattern is Pattern.BATCHES_OVERLAP:
        return "each batch shares samples with the next", "move on by a whole batch each time"
    if pattern is Pattern.COPIES_IN_A_BATCH:
        return "the rows of a batch are copies of one sample", "return a copy of a buffer that is filled again"
    if answer.counts.is_by_keys:
        return "the sampler gives some indices several times, and others never", "give each index once in an epoch"
    if record.is_indexed:
        return "different indices give the same samples", "make `__getitem__` read by its index, and keep no position"
    if pattern is Pattern.UNIFORM_COPIES:
        return _WORKERS_REPEAT, "give each of its workers a share of its own"
    if pattern is Pattern.READER_REPEATS:
        message = "a worker starts its share again within an epoch, so some samples come twice"
        return message, "give all workers equally many shards, or let each stop at the end of its share"
    if record.knows_its_workers:
        return _WORKERS_REPEAT, "see that every path splits by the worker's id, after one shuffle that all share"
    return _WORKERS_REPEAT, None
