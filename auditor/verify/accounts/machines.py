"""Ranks on different machines, which no one run sees together."""

from __future__ import annotations

import os
from collections.abc import Sequence

from loadaudit.auditor.catalogue.entries import runtime_entry
from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Different, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import identities
from loadaudit.auditor.ledger.sharing import CONTENTS, RankSamples, decoded, shared_column
from loadaudit.auditor.ledger.table import KEY, Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.report.model import Finding, Loader, NotChecked, Outcome, Rank, Report, Status
from loadaudit.auditor.system.paths import fingerprint
from loadaudit.auditor.verify.accounts import wording
from loadaudit.auditor.verify.accounts.across_ranks import NO_REFERENCE
from loadaudit.auditor.verify.accounts.datasets import dataset_digests, ignores_index
from loadaudit.auditor.verify.accounts.loader_accounts import OTHER_RANKS
from loadaudit.auditor.verify.accounts.rank_record import RankRecord


def samples_to_share(record: RankRecord, replica: int) -> RankSamples:
    given, keys, sampler = record.epoch.selection.without_keys().as_delivered(), record.keys, record.sampler
    shared = RankSamples(given.rows, record.batches, given.is_whole, {}, record.readers, given.widest_batch)
    shared.replica, shared.splits = replica, bool(sampler.replicas)
    shared.with_replacement = sampler.with_replacement or sampler.repeats_on_purpose or ignores_index(record)
    if keys and not ignores_index(record):
        shared.columns[KEY] = shared_column(keys, identities(keys, None, ())[0])
        shared.dataset = dataset_digests(record)
        if record.promised and sampler.replicas:
            shared.may_leave_out = not sampler.covers_dataset
            shared.due = shared_column(record.promised, identities(record.promised, None, ())[0])
    for identity in identities(given, None, record.terms.controls) if given.rows else ():
        name = identity.columns[0] if identity.span else CONTENTS
        if name not in shared.columns:
            shared.columns[name] = shared_column(given, identity)
    return shared


def find_straggler(ranks: Sequence[Rank]) -> int | None:
    """The rank that waits clearly longest for data. The others wait for it in their collective calls."""
    waits = sorted(((rank.wait_ms, rank.rank) for rank in ranks if rank.wait_ms is not None), reverse=True)
    if len(waits) < 2:
        return None
    step, (longest, rank), (shortest, _) = max(each.timing.log_ms or 0 for each in ranks), waits[0], waits[-1]
    return rank if longest - shortest > max(0.1 * step, 0.2 * longest) else None


def settle_across_machines(report: Report) -> None:
    for loader in report.loaders:
        loader.straggler = find_straggler(loader.ranks)
        if loader.training and not loader.account and len(loader.ranks) > 1:
            _settle(report, loader)
    report.findings.sort(key=lambda finding: finding.order)


def _settle(report: Report, loader: Loader) -> None:
    every = {rank.rank: decoded(rank.share, rank.samples) for rank in loader.ranks}
    shares = {rank: each for rank, each in every.items() if each.replica in (None, rank)}
    has_all = len(every) >= loader.world_size
    repeats, losses = _compare(shares)
    batches = {rank: each.batches for rank, each in every.items() if each.batches is not None}
    outcomes = {"duplicate-samples": _outcome(repeats, Aspect.REPEATS), "lost-samples": _outcome(losses, Aspect.LOSSES)}
    outcomes["uneven-ranks"] = Outcome(Status.PASSED, wording.describe_batches(batches))
    if len(set(batches.values())) > 1:
        # A report does not show whether the script stops its ranks at one step.
        outcomes["uneven-ranks"] = _failed("uneven-ranks", wording.describe_batches(batches), "warning")
    elif len(batches) < len(every):
        outcomes["uneven-ranks"] = Outcome(Status.UNDECIDED, "the length of some rank's epoch is not known")
    if has_all:
        loader.account = wording.account_from(repeats, losses)
        for reader in loader.account.readers if loader.account else ():
            reader.batches = batches.get(reader.rank)
        report.not_checked = [each for each in report.not_checked if each.check != "other-ranks"]
    for check, outcome in outcomes.items():
        if outcome.outcome is Status.FAILED and (has_all or check != "lost-samples"):
            _add_finding(report, loader, check, outcome)
            _replace_outcome(report, loader, check, outcome)
        elif has_all and (not loader.outcomes or all(check in each.awaited for each in every.values())):
            _replace_outcome(report, loader, check, outcome)


def _compare(shares: dict[int, RankSamples]) -> tuple[Answer, Answer]:
    own = list(shares.values())
    names = [name for name in own[0].columns if all(name in each.columns for each in own)]
    digests = [set(each.dataset) - {""} for each in own]
    is_one_dataset = set.intersection(*digests) if all(digests) else all(each.splits for each in own)
    names = [KEY] if KEY in names and is_one_dataset else [name for name in names if name != KEY]
    given = Selection.together(each.selection(rank, names) for rank, each in shares.items())
    terms = Terms(
        slack=tolerances.padding(len(own), sum(each.readers for each in own), max(each.widest_batch for each in own)),
        between_ranks=True,
        with_replacement=any(each.with_replacement for each in own),
    )
    due = own[0].due_selection() if names == [KEY] and all(each.due == own[0].due for each in own) else None
    repeats = compare(given, due, Aspect.REPEATS, terms)
    losses = compare(given, due, Aspect.LOSSES, terms) if due else Unknown(NO_REFERENCE)
    if isinstance(losses, Different) and own[0].may_leave_out and not isinstance(repeats, Different):
        return repeats, Unknown("its sampler leaves out rows in this epoch, which may be its design", losses.counts)
    return repeats, losses


def _failed(check: str, detail: str, severity: str = "error") -> Outcome:
    return Outcome(Status.FAILED, detail, runtime_entry(check).code, severity)


def _outcome(answer: Answer, aspect: Aspect) -> Outcome:
    if isinstance(answer, Unknown):
        return wording.undecided(answer)
    if aspect is Aspect.REPEATS:
        if isinstance(answer, Same):
            return wording.no_repeats(answer)
        return _failed("duplicate-samples", wording.describe_repeats(answer, "ranks"))
    if isinstance(answer, Different):
        return _failed("lost-samples", wording.describe_losses(answer, "no rank"))
    return wording.no_losses(answer)


def _add_finding(report: Report, loader: Loader, check: str, outcome: Outcome) -> None:
    if any(each.check == check and each.measured for each in report.findings):
        return
    message, remedy = {
        "duplicate-samples": (wording.RANKS_REPEAT, wording.SHARD_BY_RANK),
        "lost-samples": (wording.RANKS_LOSE, wording.SPLIT_ONCE),
        "uneven-ranks": (wording.UNEVEN, runtime_entry("uneven-ranks").remedy),
    }[check]
    finding = Finding(outcome.code, check, outcome.severity, loader.path, loader.line, 1, message, remedy=remedy)
    finding.verdict, finding.check, finding.evidence = "observed", check, [outcome.detail]
    finding.fingerprint = fingerprint(outcome.code, os.path.abspath(loader.path), "ranks")
    report.findings.append(finding)


def _replace_outcome(report: Report, loader: Loader, check: str, outcome: Outcome) -> None:
    # A report of 0.2.0 has no outcomes, and only lists the check as waiting for the other ranks.
    old = loader.outcomes.get(check, Outcome(Status.UNDECIDED, OTHER_RANKS))
    is_known = check in loader.outcomes or NotChecked(check, OTHER_RANKS) in report.not_checked
    if old.outcome is Status.FAILED or not is_known:
        return
    if check in loader.outcomes:
        loader.outcomes[check] = outcome
    report.not_checked = [each for each in report.not_checked if each != NotChecked(check, old.detail)]
    if outcome.outcome is Status.UNDECIDED:
        report.not_checked.append(NotChecked(check, outcome.detail))
    elif check not in report.checks:
        report.checks.append(check)
