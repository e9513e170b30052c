"""The two answers that make up an account."""

from __future__ import annotations

from dataclasses import dataclass

from loadaudit.auditor.ledger.answers import Answer
from loadaudit.auditor.verify.accounts.rank_record import RankRecord


@dataclass(frozen=True)
class Answers:
    repeats: Answer
    losses: Answer | None
    """None for a rank that is one of several, since only all of them together are owed the data."""
    record: RankRecord | None = None
    """None for the answers across ranks."""
    epoch: int = 1
    """That of the repeats."""
