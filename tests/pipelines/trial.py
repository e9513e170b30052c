"""One pipeline, from its files to its scores."""

import traceback

from tests.pipelines.counting import count
from tests.pipelines.scoring import Mark, Score, score_report
from tests.pipelines.truth import contradictions, owed_accounts, owed_outcomes
from tests.pipelines.writing import make_records, write


def run_trial(pipeline, folder, verify):
    """Prove the pipeline's truth, write it into a folder under `folder`, and score what `verify` reports of it."""
    project = folder / pipeline.name
    (project / ".git").mkdir(parents=True, exist_ok=True)  # A project of its own, so that no settings reach it.
    factory = write(pipeline, make_records(pipeline), project)
    try:
        counted = count(pipeline)
    except Exception:
        return [Score(Mark.WRONG_TRUTH, "generator", traceback.format_exc())]
    if contradicted := contradictions(pipeline, counted):
        return [Score(Mark.WRONG_TRUTH, "generator", text) for text in contradicted]
    if verify is None:
        return []
    try:
        report = verify(pipeline, factory)
    except Exception:
        return [Score(Mark.NO_REPORT, "verify", traceback.format_exc())]
    return score_report(report, owed_outcomes(pipeline), owed_accounts(pipeline, counted))


def disagreements(pipeline, scores):
    """The pipeline and each answer that was not right, as text. It is empty where all were."""
    lines = [f"    {score}" for score in scores if score.is_disagreement]
    if not lines:
        return ""
    return "\n".join([f"--seed {pipeline.seed} --only {pipeline.number}: {pipeline.describe()}", *lines])
