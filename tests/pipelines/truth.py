"""What each check owes a pipeline. That follows from how it was built, and a count of hidden ids must bear it out."""

import dataclasses
import enum
import math

from tests.pipelines.faults import CHECKS, FAULTS, LOSSES, ORDER, REPEATS, RESUME


class Owed(enum.Enum):
    FAILURE = "must fail"
    PASS = "must pass"
    NO_FAILURE = "must pass or not apply"
    EITHER = "may do either"


def owed_outcomes(pipeline):
    """For each check, what it must answer."""
    owed = dict.fromkeys(CHECKS, Owed.PASS)
    has_only_one_reader = not pipeline.is_sized and pipeline.readers == 1
    if has_only_one_reader or pipeline.shuffle == "replacement":
        owed[LOSSES] = Owed.NO_FAILURE
    if pipeline.shuffle == "none":
        owed[ORDER] = Owed.NO_FAILURE
    if pipeline.state == "none":
        owed[RESUME] = Owed.NO_FAILURE
    if not pipeline.fault:
        return owed

    fault = FAULTS[pipeline.fault]
    may_fail = set(fault.may_fail)
    if pipeline.shuffle == "none":  # Then readers have no random numbers to share.
        may_fail.discard(ORDER)
    if pipeline.endless and {REPEATS, LOSSES} & set(fault.must_fail):
        # Within as many rows as the data has, a repeat takes another row's place, and a loss brings a repeat.
        may_fail |= {REPEATS, LOSSES}
    owed |= dict.fromkeys(may_fail, Owed.EITHER)
    owed |= dict.fromkeys(fault.must_fail, Owed.FAILURE)
    return owed


def owed_accounts(pipeline, count):
    """The accounts that a report may give: that of any epoch, with natural duplicates as two samples or as one.

    Each holds only the figures that are the same in every run, and that have one meaning in rows.
    """
    if pipeline.endless or pipeline.fault == "seed-by-worker":
        return [{}]
    figures = {"delivered", "distinct", "repeated", "missing"}
    if pipeline.drop_last and pipeline.batching != "loader" and not pipeline.is_sized:
        figures.remove("missing")  # One reader alone drops its last rows too, and no length shows that they exist.
    if pipeline.packed:
        figures.discard("missing")
    has_repeats = pipeline.natural_duplicates or count.accounts[0].repeated > 0
    is_a_part_by_chance = pipeline.order_is_left_to_chance and count.accounts[0].missing > 0
    may_vary = pipeline.order_is_left_to_chance and pipeline.drop_last
    if pipeline.shuffle == "replacement" or (has_repeats and (pipeline.packed or is_a_part_by_chance or may_vary)):
        figures = {"delivered"}

    accounts = []
    for account in count.accounts + count.accounts_by_contents:
        owed = {name: value for name, value in dataclasses.asdict(account).items() if name in figures}
        if owed not in accounts:
            accounts.append(owed)
    return accounts


def contradictions(pipeline, count):
    """Where the count of hidden ids disagrees with what is owed. Any entry is a fault of the generator."""
    found = []
    for check, owed in owed_outcomes(pipeline).items():
        if owed is Owed.EITHER:
            continue
        for account in count.accounts:
            if _shows_fault(check, pipeline, count, account) != (owed is Owed.FAILURE):
                found.append(f"{check} {owed.value}, but the ids give {count}")
                break
    return found


def _shows_fault(check, pipeline, count, account):
    if check == ORDER:
        return pipeline.shuffle != "none" and not count.order_changes
    if check == RESUME:
        return count.resumes_exactly is False
    if pipeline.shuffle == "replacement":
        # Independent draws reach 63% of the records, give or take 2%. Two readers in step reach 39%.
        records = account.distinct + account.missing
        reached_by_chance = records * (1 - math.exp(-account.delivered / records))
        return account.distinct < reached_by_chance - 0.12 * records
    if check == REPEATS:
        return account.repeated > _tolerance(pipeline)
    return account.missing > _tolerance(pipeline)


def _tolerance(pipeline):
    """The rows that a healthy pipeline may repeat or miss: under one batch of each reader."""
    rows = pipeline.readers * pipeline.batch - 1
    if pipeline.endless and pipeline.packed:  # Documents differ in length, so readers end their first pass apart.
        rows += pipeline.records // 15
    return rows
