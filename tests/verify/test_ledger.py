"""`compare`, against counts that are known by construction."""

import random

import numpy as np
import pytest

from loadaudit.auditor.ledger.answers import Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import identities
from loadaudit.auditor.ledger.sharing import RankSamples, encoded, shared_column
from loadaudit.auditor.ledger.table import KEY, Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.report.merge import merge
from loadaudit.auditor.report.model import Loader, NotChecked, Outcome, Rank, Report, Status
from loadaudit.auditor.verify.accounts.machines import settle_across_machines
from loadaudit.runtime.events.samples import Column, Kind, Samples, Source
from loadaudit.runtime.samples.digests import digest_column
from loadaudit.runtime.samples.spans import kept_spans
from tests.verify.recordings import MAIN, by, rows

BETWEEN_RANKS = Terms(slack=11, between_ranks=True)


def ranks(*shares, field="name", ended=True):
    events = [by(MAIN._replace(rank=n), rows(Source.LOOP, own, ended, field=field)) for n, own in enumerate(shares)]
    return Selection.of(event for own in events for event in own)


def kinds(given, due, terms=BETWEEN_RANKS):
    return tuple(type(compare(given, due, aspect, terms)) for aspect in (Aspect.REPEATS, Aspect.LOSSES))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("field", ["name", "key"])
def test_the_counts_are_exact_whether_or_not_the_ranks_share_their_shuffle(seed, field):
    dice = random.Random(seed)
    world, is_healthy = dice.randint(2, 5), seed % 2
    size = world * dice.randint(60, 200)
    orders = [random.Random(0 if is_healthy else rank).sample(range(size), size) for rank in range(world)]
    dealt = [order[rank::world] for rank, order in enumerate(orders)]
    given, due = ranks(*dealt, field=field), ranks(range(size), field=field)
    counts = compare(given, due, Aspect.LOSSES, BETWEEN_RANKS).counts
    distinct = len({each for own in dealt for each in own})
    assert (counts.distinct, counts.repeated, counts.missing) == (distinct, size - distinct, size - distinct)
    assert kinds(given, due) == ((Same, Same) if is_healthy else (Different, Different))


def test_padding_and_a_dropped_last_step_are_healthy():
    padded = [*range(97), 0, 1]
    assert kinds(ranks(*(padded[rank::3] for rank in range(3))), ranks(range(97))) == (Same, Same)
    assert kinds(ranks(*(range(rank, 96, 3) for rank in range(3))), ranks(range(107))) == (Same, Same)


def test_rows_that_are_equal_in_the_data_are_no_repeats():
    twins = [number - 5 if number % 4 == 3 else number for number in range(96)]
    assert kinds(ranks(twins[0::2], twins[1::2]), ranks(twins)) == (Same, Same)


def test_a_stretch_that_even_a_single_reader_gets_twice_is_not_cleared():
    doubled = [*range(70), *range(26)]
    assert kinds(ranks(doubled[0::2], doubled[1::2]), ranks(doubled)) == (Unknown, Same)


def test_with_nothing_due_no_loss_is_cleared():
    assert kinds(ranks(range(50), range(50, 100)), None) == (Same, Unknown)


def test_rows_that_differ_in_every_read_are_not_cleared():
    def noise(rank, size):
        column = Column("image", Kind.ARRAY, digest_column(np.random.default_rng([rank, size]).random((size, 4))), 32)
        return by(MAIN._replace(rank=rank), Samples(Source.LOOP, 0, [4] * (size // 4), [column], ended=True))

    assert kinds(Selection.of([*noise(0, 48), *noise(1, 48)]), Selection.of(noise(0, 96))) == (Unknown, Unknown)
    assert kinds(Selection.of([*noise(0, 48), *noise(1, 48)]), Selection.of(noise(0, 192)))[1] is Different


def packed(documents, rank=0, ended=True):
    tokens = np.concatenate(documents).astype(np.uint64)
    table = tokens[: len(tokens) // 512 * 512].reshape(-1, 4, 128)
    columns = [Column("tokens", Kind.ARRAY, digest_column(table.reshape(-1, 128)), 1024)]
    for kept in kept_spans([list(batch) for batch in table], 4):
        columns.append(Column(f"spans of {kept.length}", Kind.SPANS, kept.values, kept.length, False, kept.counts, 4))
    return by(MAIN._replace(rank=rank), Samples(Source.LOOP, 0, [4] * len(table), columns, ended=ended))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("share_read", [1, 0.4])
def test_packed_documents_behind_one_prompt_are_told_by_their_spans(seed, share_read):
    dice = np.random.default_rng(seed)
    prompt = dice.integers(30_000, size=20)
    documents = [np.concatenate([prompt, dice.integers(30_000, size=dice.integers(30, 200))]) for _ in range(1500)]

    def read(seeds):
        orders = [random.Random(each).sample(documents, len(documents)) for each in seeds]
        shares = [order[rank::2][: int(750 * share_read)] for rank, order in enumerate(orders)]
        return Selection.of(event for rank in (0, 1) for event in packed(shares[rank], rank, share_read == 1))

    assert isinstance(compare(read([1, 1]), None, Aspect.REPEATS, BETWEEN_RANKS), Same)
    assert isinstance(compare(read([1, 2]), None, Aspect.REPEATS, BETWEEN_RANKS), Different)


@pytest.mark.parametrize("shares_a_seed", [True, False])
def test_an_endless_stream_is_judged_on_its_first_pass(shares_a_seed):
    def stream(rank, world):
        orders = (random.Random(10 * turn + rank * (not shares_a_seed)).sample(range(600), 600) for turn in range(12))
        return [each for order in orders for each in order[rank::world]]

    given, due = ranks(stream(0, 2), stream(1, 2), ended=False), ranks(stream(0, 1), ended=False)
    assert kinds(given, due) == ((Same, Same) if shares_a_seed else (Different, Different))
    assert compare(given, due, Aspect.REPEATS, BETWEEN_RANKS).counts.is_first_pass


@pytest.mark.parametrize("skipped", [0, 1, 20, 1000, -8])
def test_a_resume_in_a_long_epoch_is_wrong_by_however_many_rows(skipped):
    reference, resumed = ranks(range(424), ended=False), ranks(range(24 + skipped, 424 + skipped), ended=False)
    terms = Terms(controls=((reference, reference),), earlier=reference.steps(0, 6))
    answer = compare(resumed, reference.steps(6), Aspect.CONTINUATION, terms)
    assert isinstance(answer, Different if skipped else Same)


def test_another_order_has_the_same_samples():
    first, second = ranks(range(64)), ranks(reversed(range(64)))
    assert isinstance(compare(first, second, Aspect.SAMPLES), Same)
    assert compare(first, second, Aspect.ORDER).pattern is Pattern.MOVED
    assert isinstance(compare(first, first, Aspect.ORDER), Same)


def merged_report(shares):
    waiting = {"duplicate-samples": Outcome(Status.UNDECIDED, "elsewhere")}
    reports = []
    for rank, share in enumerate(shares):
        loader = Loader("train", world_size=2, ranks=[Rank(rank, 9, share=share)], outcomes=waiting)
        reports.append(Report(loaders=[loader], not_checked=[NotChecked("duplicate-samples", "elsewhere")]))
    merged = merge(reports)
    settle_across_machines(merged)
    return merged


@pytest.mark.parametrize("shares_a_shuffle", [True, False])
def test_reports_from_several_machines_give_one_account_from_a_sample(shares_a_shuffle):
    def column(selection):
        return shared_column(selection, identities(selection, None, ())[0])

    size, shares = 60_000, []
    for rank in range(2):
        keys = ranks(random.Random(rank * (not shares_a_shuffle)).sample(range(size), size)[rank::2], field="key")
        share = RankSamples(keys.rows, keys.batches, True, {KEY: column(keys)}, widest_batch=4, splits=True)
        share.due, share.awaited = column(Selection.of_indices(size)), ["duplicate-samples"]
        shares.append(encoded(share))
    merged = merged_report(shares)
    account = merged.loaders[0].account
    assert account.sampled and account.missing == pytest.approx(0 if shares_a_shuffle else size / 4, rel=0.05)
    assert [each.code for each in merged.findings] == ([] if shares_a_shuffle else ["LA910", "LA911"])
    assert merged.checks == ["duplicate-samples"] and not merged.not_checked


@pytest.mark.parametrize(("odd_ranks_indices", "codes"), [("aa", []), ("55", ["LA910", "LA911"])])
def test_the_shares_that_release_0_2_wrote_are_still_compared(odd_ranks_indices, codes):
    old = {"batches": 32, "samples": 128, "widest_batch": 4, "size": 256, "watched": 256, "sampler_splits": True}
    merged = merged_report([{**old, "seen": bits * 32, "fingerprints": ["f"]} for bits in ("55", odd_ranks_indices)])
    assert [each.code for each in merged.findings] == codes and merged.loaders[0].account.delivered == 256


@pytest.mark.parametrize(("seeds", "expected"), [((1, 1), Different), ((1, 2), Same)])
def test_readers_that_draw_alike_are_seen_through_an_augmentation(seeds, expected):
    def drawn(rank):
        records, variants = random.Random(seeds[rank]), random.Random(100 + rank)
        return [4 * records.randrange(300) + variants.randrange(4) for _ in range(3000)]

    given = ranks(drawn(0), drawn(1), ended=False)
    assert isinstance(compare(given, None, Aspect.REPEATS, BETWEEN_RANKS), expected)


def test_readers_that_happen_to_draw_the_same_small_shards_are_not_in_step():
    def drawn(rank):
        shards = random.Random(rank).choices(range(2), k=400)
        return [8 * shard + row for shard in shards for row in range(8)]

    terms = Terms(slack=11, between_ranks=True, with_replacement=True)
    assert isinstance(compare(ranks(drawn(0), drawn(1), ended=False), None, Aspect.REPEATS, terms), Same)
