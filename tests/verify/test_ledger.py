"""The account of an epoch across ranks, against counting by hand."""

import random
from collections import Counter

import pytest

from loadaudit.auditor.ledger.merging import settle_across_machines, thinned
from loadaudit.auditor.ledger.ranks import balance
from loadaudit.auditor.report.merge import merge
from loadaudit.auditor.report.model import Contents, Loader, NotChecked, Rank, Report, Share


def by_index(indices, size, fingerprint="same"):
    own = set(indices)
    seen = f"{int(''.join('01'[index in own] for index in reversed(range(size))), 2):x}"
    return Share(len(indices) // 4, len(indices), 4, 1, [], size, seen, size, len(indices), [fingerprint])


def by_content(names):
    return Share(len(names) // 4, len(names), 4, contents=[Contents("whole", [f"d{each}" for each in names], True)])


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("make", [by_index, lambda names, size: by_content(names)])
def test_the_counts_are_exact_whether_or_not_the_ranks_share_their_shuffle(seed, make):
    dice = random.Random(seed)
    world, is_healthy = dice.randint(2, 5), seed % 2
    size = world * dice.randint(60, 200)
    orders = [random.Random(0 if is_healthy else rank).sample(range(size), size) for rank in range(world)]
    dealt = [order[rank::world] for rank, order in enumerate(orders)]
    result = balance({rank: make(own, size) for rank, own in enumerate(dealt)}, make(range(size), size), {})
    distinct = len(Counter(each for own in dealt for each in own))
    account = result.account
    assert (account.distinct, account.repeated, account.missing) == (distinct, size - distinct, size - distinct)
    assert bool(result.repeats) == bool(result.loses) != is_healthy


def outcome(shares, reference=None):
    result = balance(dict(enumerate(shares)), reference, {})
    return bool(result.repeats), bool(result.loses)


def test_padding_and_a_dropped_last_step_are_healthy():
    padded = [*range(97), 0, 1]
    assert outcome([by_index(padded[rank::3], 97) for rank in range(3)], by_index(range(97), 97)) == (False, False)
    assert outcome([by_index(range(rank, 96, 3), 107) for rank in range(3)], by_index(range(107), 107)) == (
        False,
        False,
    )


def test_rows_that_are_equal_in_the_data_are_no_repeats():
    rows = [number // 2 for number in range(96)]
    assert outcome([by_content(rows[rank::2]) for rank in range(2)], by_content(rows)) == (False, False)


def test_equal_indices_into_different_datasets_are_no_repeats():
    result = balance({rank: by_index(range(64), 64, f"own {rank}") for rank in range(2)}, None, {})
    assert not result.repeats and result.repeats_unknown


def test_rows_that_are_packed_after_the_split_are_compared_by_their_number():
    packed = [by_content([f"{rank}-{row}" for row in range(48)]) for rank in range(2)]
    assert outcome(packed, by_content(range(96))) == (False, False)
    assert outcome(packed, by_content(range(192))) == (False, True)


@pytest.mark.parametrize("shares_a_shuffle", [True, False])
def test_reports_from_several_machines_give_one_account_from_a_sample(shares_a_shuffle):
    size, reports = 60_000, []
    for rank in range(2):
        share = thinned(by_index(random.Random(rank * (not shares_a_shuffle)).sample(range(size), size)[rank::2], size))
        loader = Loader("train", world_size=2, ranks=[Rank(rank, 9, share=share)])
        reports.append(Report(loaders=[loader], not_checked=[NotChecked("other-ranks", "elsewhere")]))
    merged = merge(reports)
    settle_across_machines(merged)
    account = merged.loaders[0].account
    assert account.sampled and account.missing == pytest.approx(0 if shares_a_shuffle else size / 4, rel=0.05)
    assert [each.code for each in merged.findings] == ([] if shares_a_shuffle else ["LA910", "LA911"])
