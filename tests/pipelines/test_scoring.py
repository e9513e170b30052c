"""A verifier that is wrong, or that never decides, must miss the bar."""

import pytest

from tests.pipelines.faults import REPEATS
from tests.pipelines.scoring import Mark, Tally, score_report
from tests.pipelines.truth import Owed

ACCOUNT = {"delivered": 8, "repeated": 2}


def scores_of(owed, outcome, account=None):
    loader = {"outcomes": {REPEATS: {"outcome": outcome, "detail": ""}}, "account": account}
    return score_report({"failure": None, "loaders": [loader]}, {REPEATS: owed}, [ACCOUNT])


@pytest.mark.parametrize(
    ("owed", "outcome", "mark"),
    [
        (Owed.FAILURE, "passed", Mark.FALSE_ALL_CLEAR),
        (Owed.FAILURE, "not-applicable", Mark.FALSE_ALL_CLEAR),
        (Owed.FAILURE, "undecided", Mark.UNDECIDED),
        (Owed.PASS, "failed", Mark.FALSE_ALARM),
        (Owed.PASS, "not-applicable", Mark.UNDECIDED),
        (Owed.NO_FAILURE, "failed", Mark.FALSE_ALARM),
    ],
)
def test_a_wrong_or_missing_answer_misses_the_bar(owed, outcome, mark):
    scores = scores_of(owed, outcome)
    assert scores[0].mark is mark
    assert not Tally(scores).meets_the_bar


def test_one_question_in_twenty_may_stay_undecided():
    right, undecided = scores_of(Owed.PASS, "passed"), scores_of(Owed.PASS, "undecided")
    assert Tally(19 * right + undecided).meets_the_bar
    assert not Tally(18 * right + undecided).meets_the_bar


def test_a_figure_may_be_unknown_but_not_wrong():
    assert Tally(scores_of(Owed.FAILURE, "failed", {"delivered": 8, "repeated": None})).meets_the_bar
    assert not Tally(scores_of(Owed.FAILURE, "failed", {"delivered": 8, "repeated": 0})).meets_the_bar
