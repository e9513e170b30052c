"""The part of a loader's report that comes from the ledger: its account, and what its ranks share for merging."""

from __future__ import annotations

from dataclasses import replace

from loadaudit.auditor.ledger.answers import Counts, Different, Unknown
from loadaudit.auditor.ledger.identity import identities
from loadaudit.auditor.ledger.sharing import encoded
from loadaudit.auditor.report.model import Account, Loader, Outcome, Rank, Restart, Status
from loadaudit.auditor.verify.accounts.causes import cause_across_ranks
from loadaudit.auditor.verify.accounts.loader_accounts import OTHER_RANKS, Accounts, accounts_of
from loadaudit.auditor.verify.accounts.machines import find_straggler, samples_to_share
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.accounts.restarts import restart_of
from loadaudit.auditor.verify.accounts.wording import account_from
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.timing import RankTiming
from loadaudit.runtime.events.run import LoaderStarted
from loadaudit.runtime.plan import LEDGER

_FIRST_SAMPLES = 256
_AWAITS_OTHER_RANKS = Outcome(Status.UNDECIDED, OTHER_RANKS)


def add_samples(summary: Loader, loader: LoaderRecord) -> None:
    accounts, has_ledger = accounts_of(loader), LEDGER in loader.recording.probed.plan.probes
    if accounts.ranks and not loader.recording.is_scan:
        summary.world_size = accounts.world
        summary.ranks = [_rank(each) for each in accounts.ranks]
        summary.straggler = find_straggler(summary.ranks)
    if not has_ledger or loader.recording.is_scan:
        return
    if loader.recording.restarted and loader.trains:
        summary.restart = _restart(loader)
    if not (accounts.has_ranks_elsewhere and loader.recording.is_command):
        summary.account = _account(accounts, loader)
        return
    for rank, record in zip(summary.ranks, accounts.ranks, strict=True):
        shared = samples_to_share(record, accounts.replicas[record.rank])
        shared.awaited = [check for check, outcome in summary.outcomes.items() if outcome == _AWAITS_OTHER_RANKS]
        rank.share = encoded(shared)


def _restart(loader: LoaderRecord) -> Restart | None:
    restart = restart_of(loader)
    if isinstance(restart, Unknown):
        return None
    if isinstance(restart.rest, Unknown):
        return Restart(restart.step, None, None)
    if not isinstance(restart.rest, Different):
        return Restart(restart.step, 0, 0)
    counts = restart.rest.counts
    return Restart(restart.step, counts.repeated, counts.missing or (None if restart.may_lose_more else counts.missing))


def _account(accounts: Accounts, loader: LoaderRecord) -> Account | None:
    """That of all ranks, where there are several."""
    counted = [each for each in accounts.every if each.repeats.counts or (each.losses and each.losses.counts)]
    if not counted:
        return None
    answers = counted[0]
    account = account_from(answers.repeats, answers.losses)
    assert account
    if answers.record is None:
        account.cause = cause_across_ranks(loader) or ""
    elif isinstance(answers.repeats, Different) and answers.record.readers > 1:
        account.cause = "" if answers.record.knows_its_workers else "the stream never asks which worker it is"
    if answers.record is None and isinstance(alone := accounts.processes[0].losses, Different):
        account = _with_losses_of_one_process(account, alone.counts)
    if answers.record is None and any(isinstance(each.repeats, Different) for each in accounts.processes):
        # A map-style dataset is read apart by one reader for each rank, which cannot show what workers repeat.
        counts = answers.repeats.counts
        hides_workers = bool(counts and counts.is_read_apart) and accounts.alone.is_indexed
        # Nor can the indices, where a process has been seen to ignore them.
        within = [each.repeats.counts for each in accounts.processes if isinstance(each.repeats, Different)]
        hides_workers |= bool(counts and counts.is_by_keys) and not all(each.is_by_keys for each in within)
        return _with_repeats_of_one_process(account, hides_workers)
    return account


def _with_losses_of_one_process(account: Account, alone: Counts) -> Account:
    """The ranks were compared with that process, so what it never gets is missing from them too."""
    if account.expected is None or account.missing is None or alone.expected is None:
        return account
    missing = alone.expected - account.delivered + (account.repeated or 0)
    return replace(account, expected=alone.expected, missing=missing) if alone.expected > account.expected else account


def _with_repeats_of_one_process(account: Account, hides_workers: bool) -> Account:
    """They are in the ranks' reference too, where they pass for the data's own. Indices may not show them."""
    if hides_workers or account.distinct is None or account.distinct == account.delivered:
        return Account(account.method, account.delivered, whole_epoch=account.whole_epoch, cause=account.cause)
    if not account.natural:
        return account
    repeated = account.delivered - account.distinct
    return replace(account, repeated=repeated, natural=0, expected=None, missing=None, examples=[])


def _rank(record: RankRecord) -> Rank:
    rank = Rank(record.rank, record.batches or 0, samples=_first_digests(record))
    if record.loader.recording.is_command:
        own = RankTiming(record.loader, record.of(LoaderStarted)[0].pid)
        rank.batches, rank.timing = own.batches, own.timing
        rank.wait_ms = own.timing.wait_ms.mean if own.timing.wait_ms else None
    return rank


def _first_digests(record: RankRecord) -> list[str]:
    start = record.epoch.received.without_keys().changed(lambda read: read.first_rows(_FIRST_SAMPLES))
    ladder = identities(start, None, ()) if start.rows else []
    return [f"{value:016x}" for identity in ladder[:1] for value in identity.values(start)[:_FIRST_SAMPLES].tolist()]
