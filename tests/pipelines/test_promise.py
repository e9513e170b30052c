"""A quick slice of the generated pipelines. `python -m tests.pipelines` runs more."""

import subprocess
import sys

import pytest

from tests.pipelines.drawing import draw
from tests.pipelines.scoring import Tally
from tests.pipelines.trial import disagreements, run_trial
from tests.pipelines.verifying import verify_in_forks
from tests.support import ROOT

QUICK_SEED = 78
"""Its first twelve pipelines start few processes, and ask each check both to fail and to pass."""
QUICK_SLICE = [draw(QUICK_SEED, number) for number in range(12)]
RARE_NUMBERS = {2: [101], 3: [20, 23, 43, 55], 6: [1, 9], 7: [43], 8: [35, 41, 137, 209]}
RARE = [draw(seed, number) for seed, numbers in RARE_NUMBERS.items() for number in numbers]
"""Each combines parts that few pipelines do, such as a fault that both a rank and a single process have."""


@pytest.mark.exhaustive
@pytest.mark.parametrize("pipeline", RARE, ids=lambda pipeline: pipeline.name)
def test_a_rare_pipeline_gets_no_false_answer(tmp_path, pipeline):
    scores = run_trial(pipeline, tmp_path, verify_in_forks)
    assert not Tally(scores).has_wrong_marks, disagreements(pipeline, scores)


@pytest.mark.exhaustive
def test_a_rehearsed_restart_gives_no_false_answer_and_decides_nearly_all():
    command = [sys.executable, "-m", "tests.pipelines", "--restarts", "--count", "20"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "20  pipelines" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_verify_gives_no_false_answer_and_decides_nearly_all(tmp_path):
    all_scores, texts = [], []
    for pipeline in QUICK_SLICE:
        scores = run_trial(pipeline, tmp_path, verify_in_forks)
        all_scores += scores
        texts.append(disagreements(pipeline, scores))
    tally = Tally(all_scores)
    assert tally.meets_the_bar, "\n\n".join([*filter(None, texts), str(tally)])
