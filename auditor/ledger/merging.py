"""Ranks on different machines, which no one run sees together."""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from dataclasses import replace

from loadaudit.auditor.ledger import faults
from loadaudit.auditor.ledger.ranks import Balance, balance
from loadaudit.auditor.report.model import Contents, Finding, Loader, NotChecked, Report, Share
from loadaudit.auditor.system.paths import fingerprint

_INDICES, _DIGESTS = 16_384, 2048


def thinned(share: Share) -> Share:
    """Small enough for a report. Every machine keeps the same indices."""
    contents = [
        Contents(e.view, e.digests[:_DIGESTS], e.complete and len(e.digests) <= _DIGESTS) for e in share.contents
    ]
    share = replace(share, contents=contents)
    if share.watched <= _INDICES:
        return share
    bits = f"{int(share.seen, 16):0{share.watched}b}"
    kept = "".join(bits[place] for place in random.Random(0).sample(range(share.watched), _INDICES))
    samples = round(kept.count("1") * share.watched_samples / max(bits.count("1"), 1))
    return replace(share, seen=f"{int(kept, 2):x}", watched=_INDICES, watched_samples=samples)


def settle_across_machines(report: Report) -> None:
    for loader in (each for each in report.loaders if each.ranks):
        loader.straggler = faults.find_straggler(loader.ranks)
        if not loader.training or loader.account or len(loader.ranks) < 2:
            continue
        shares = {
            rank.rank: rank.share or Share(contents=[Contents("whole", rank.samples, False)]) for rank in loader.ranks
        }
        is_whole = len(shares) >= loader.world_size
        result = balance(shares, None, {})
        measured = {each.check for each in report.findings if each.measured}
        report.findings += [each for each in _findings(loader, result, is_whole) if each.check not in measured]
        if is_whole:
            loader.account = result.account
            _close_gaps(report, result)
    report.findings.sort(key=lambda finding: finding.order)


def _findings(loader: Loader, result: Balance, is_whole: bool) -> Iterator[Finding]:
    uneven = faults.describe_batches(result.batches) if len(set(result.batches.values())) > 1 else ""
    for code, name, severity, evidence, message, remedy in (
        ("LA910", "duplicate-samples", "error", result.repeats, faults.REPEATS, faults.REPEATS_REMEDY),
        ("LA911", "lost-samples", "error", result.loses if is_whole else "", faults.LOSSES, faults.LOSSES_REMEDY),
        # A report does not show whether the script stops its ranks at one step.
        ("LA918", "uneven-ranks", "warning", uneven, faults.UNEVEN, faults.UNEVEN_REMEDY),
    ):
        if evidence:
            finding = Finding(code, name, severity, loader.path, loader.line, 1, message, remedy=remedy)
            finding.verdict, finding.check, finding.evidence = "observed", name, [evidence]
            finding.fingerprint = fingerprint(code, os.path.abspath(loader.path), "ranks")
            yield finding


def _close_gaps(report: Report, result: Balance) -> None:
    unknown = {
        "duplicate-samples": "" if result.repeats else result.repeats_unknown,
        "lost-samples": result.losses_unknown,
        "uneven-ranks": "" if result.batches else "the length of some rank's epoch is not known",
    }
    waiting = {each.check for each in report.not_checked if each.reason == faults.OTHER_RANKS}
    report.not_checked = [
        each for each in report.not_checked if each.reason != faults.OTHER_RANKS and each.check != "other-ranks"
    ]
    for check in waiting & unknown.keys():
        if unknown[check]:
            report.not_checked.append(NotChecked(check, unknown[check]))
        elif check not in report.checks:
            report.checks.append(check)
