"""The generator's own truth, proved by counting hidden ids. loadaudit takes no part."""

import dataclasses
import itertools

import pytest

from tests.pipelines.counting import Account, count
from tests.pipelines.drawing import draw
from tests.pipelines.faults import CHECKS, FAULTS
from tests.pipelines.test_promise import QUICK_SLICE
from tests.pipelines.truth import Owed, contradictions, owed_outcomes
from tests.pipelines.writing import make_records, source_of


def cheapest_with(fault):
    """Of a few pipelines with this fault, the one that starts the fewest processes."""
    first = 2 * list(FAULTS).index(fault) + 1
    pipelines = [draw(seed, first) for seed in range(8)]
    return min(pipelines, key=lambda pipeline: (pipeline.ranks * pipeline.workers, pipeline.ranks))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_ids_show_each_fault_and_no_other(fault):
    pipeline = cheapest_with(fault)
    assert pipeline.fault == fault
    assert "# Planted" in source_of(pipeline)
    counted = count(pipeline)
    assert not contradictions(pipeline, counted)
    assert contradictions(dataclasses.replace(pipeline, fault=""), counted)


def test_the_count_is_exact():
    pipeline = dataclasses.replace(cheapest_with("shards-by-floor-division"), records=300, packed=False)
    pipeline = dataclasses.replace(pipeline, ranks=2, rank_from="group", workers=0, files=3, drop_last=False)
    pipeline = dataclasses.replace(pipeline, persistent_workers=False)
    assert count(pipeline).accounts[0] == Account(delivered=200, distinct=200, repeated=0, missing=100)


def test_the_quick_slice_asks_each_check_to_fail_and_to_pass():
    asked = {pair for pipeline in QUICK_SLICE for pair in owed_outcomes(pipeline).items()}
    assert asked >= set(itertools.product(CHECKS, (Owed.FAILURE, Owed.PASS)))


def test_a_seed_and_a_number_fix_the_code_and_the_data():
    first, again, other = draw(3, 8), draw(3, 8), draw(4, 8)
    assert (source_of(first), make_records(first)) == (source_of(again), make_records(again))
    assert first.describe() != other.describe()
