"""Part of LA912: something shuffles, and yet the ledger finds one order in every epoch."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from loadaudit.auditor.ledger.answers import Answer, Same, Unknown, weakest
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.ledger.tolerances import FEWEST, RARE_ORDERS
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.samples import EpochTold, Shuffled
from loadaudit.runtime.origins import Frame, Stack


@dataclass(frozen=True)
class Orders:
    answer: Answer
    """`Same` is the fault."""
    epochs: int
    shuffled_at: list[Frame]


def orders_of(loader: LoaderRecord) -> Orders | None:
    """None where nothing shuffles, or where there is no second epoch to compare."""
    return loader.derived(_compare_orders)


def something_shuffles(loader: LoaderRecord) -> bool:
    accounts = accounts_of(loader)
    return any(map(_is_shuffled, (accounts.alone, *accounts.ranks[:1])))


def _compare_orders(loader: LoaderRecord) -> Orders | None:
    accounts = accounts_of(loader)
    found = [each for each in map(_of_rank, dict.fromkeys([accounts.alone, *accounts.ranks[:1]])) if each]
    return min(found, key=lambda each: not isinstance(each.answer, Same), default=None)


def _of_rank(record: RankRecord) -> Orders | None:
    if not _is_shuffled(record) or record.epoch.selection.rows < FEWEST:
        return None
    shuffles = _shuffles(record)
    lines = users_first(shuffles[0].stack) if shuffles else []
    epochs = [each.received for each in record.epochs if each.received.rows]
    if len(epochs) < 2:
        if not shuffles or record.is_endless:
            return None  # torch's own samplers are judged by their seeds.
        return Orders(Unknown("it shuffles, and no second epoch began to compare the order with"), 1, lines)
    answer = weakest(compare(later, epochs[0], Aspect.ORDER, record.terms) for later in epochs[1:])
    sizes = [each.size for each in shuffles]
    if isinstance(answer, Same) and not record.sampler.shuffles and None not in sizes:
        most = max(filter(None, sizes))
        if math.factorial(min(most, FEWEST)) ** (len(epochs) - 1) < RARE_ORDERS:
            answer = Unknown(f"its epochs have one order, but it shuffles only {most} things, so that may be chance")
    if isinstance(answer, Same) and any(each.has_other_means for each in record.of(EpochTold)):
        why = "its epochs have one order, unless your loop tells it the epoch by other means than `set_epoch`"
        answer = Unknown(why)
    return Orders(answer, len(epochs), lines)


def _is_shuffled(record: RankRecord) -> bool:
    return record.sampler.shuffles or bool(_shuffles(record))


def _shuffles(record: RankRecord) -> list[Shuffled]:
    """A line that runs for every other row shuffles within the samples, and not their order."""
    events = [each for each in record.of(Shuffled) if each.size is None or each.size > 1]
    counts: dict[tuple[Stack, object], int] = defaultdict(int)
    for event in events:
        counts[event.stack, event.reader.iterator] += event.count
    rows = min(record.epoch.selection.rows, record.checked_rows)
    return [each for each in events if counts[each.stack, each.reader.iterator] < rows / 2]
