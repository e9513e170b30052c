"""A quick slice of the generated pipelines. `python -m tests.pipelines` runs more."""

from tests.pipelines.drawing import draw
from tests.pipelines.scoring import Tally
from tests.pipelines.trial import disagreements, run_trial
from tests.pipelines.verifying import verify_in_forks

QUICK_SEED = 78
"""Its first twelve pipelines start few processes, and ask each check both to fail and to pass."""
QUICK_SLICE = [draw(QUICK_SEED, number) for number in range(12)]


def test_verify_gives_no_false_answer_and_decides_nearly_all(tmp_path):
    all_scores, texts = [], []
    for pipeline in QUICK_SLICE:
        scores = run_trial(pipeline, tmp_path, verify_in_forks)
        all_scores += scores
        texts.append(disagreements(pipeline, scores))
    tally = Tally(all_scores)
    assert tally.meets_the_bar, "\n\n".join([*filter(None, texts), str(tally)])
