"""One generated restart: count what it trains on by its hidden ids, and score what `verify` reports of it."""

import collections
import importlib
import json
import multiprocessing
import os
import runpy
import shutil
import sys
import traceback

from tests.pipelines.restarts import write_script
from tests.pipelines.scoring import Mark, Score, score_outcome
from tests.pipelines.truth import Owed
from tests.verify.forked import verify_script

BATCHES, TIMEOUT = 200, 60
ESTIMATE_ERROR = 0.1


def run_restart(restart, folder, verify=True):
    importlib.import_module("torch._dynamo")  # Or each run would, for its optimizer. It slows every later fork.
    project = folder / restart.name
    (project / ".git").mkdir(parents=True, exist_ok=True)
    write_script(restart, project)
    before = os.getcwd()
    os.chdir(project)
    try:
        truth = _count(restart)
        if truth["is_faulty"] != bool(restart.fault):
            return [Score(Mark.WRONG_TRUTH, "generator", f"the ids give {truth}")]
        return _score(restart, truth) if verify else []
    except Exception:
        return [Score(Mark.NO_REPORT, "verify", traceback.format_exc())]
    finally:
        os.chdir(before)


def _score(restart, truth):
    report = verify_script(*restart.words(0), resume_with=restart.words(1), batches=BATCHES, timeout=TIMEOUT).report
    if report["failure"]:
        return [Score(Mark.NO_REPORT, "verify", report["failure"])]
    loader = report["loaders"][0]
    scores = [score_outcome(loader, "broken-resume", Owed.FAILURE if restart.fault else Owed.PASS)]
    printed = {name: count for name, count in (loader["restart"] or {}).items() if count is not None}
    owed = {name: truth[name] for name in printed if truth.get(name) is not None}
    if owed:
        # Draws with replacement meet some rows again by chance, and nothing shows where a cursor's epoch ends.
        error = ESTIMATE_ERROR if restart.source in ("drawn", "cursor") else 0
        is_right = all(abs(printed[name] - count) <= error * count for name, count in owed.items())
        mark = Mark.RIGHT_COUNT if is_right else Mark.WRONG_COUNT
        scores.append(Score(mark, "restart", f"it gives {printed}, and the ids give {owed}"))
    return scores


def _trained(words):
    """Runs the script to its end. Returns each step's epoch, number and ids, or None if it failed."""

    def run():
        os.environ["TRUTH"], sys.argv[:], sys.stderr = "truth.log", words, open(os.devnull, "w")  # noqa: SIM115
        runpy.run_path(words[0], run_name="__main__")

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    if process.exitcode:
        return None
    with open("truth.log") as log:
        steps = sorted(map(json.loads, log))
    os.remove("truth.log")
    return [(epoch, step, ids) for epoch, step, _, ids in steps]


def _count(restart):
    """The script saves once, so its first run is an unbroken one and leaves the checkpoint too."""
    unbroken, resumed = _trained(restart.words(0)), _trained(restart.words(1))
    shutil.rmtree("out")
    saved = restart.saved_step
    if resumed is None:
        return {"is_faulty": True}
    if restart.source == "drawn":
        before = {each for _, step, ids in unbroken if step <= saved for each in ids}
        again = sum(each in before for each in [each for _, _, ids in resumed for each in ids][: len(before)])
        is_faulty = again > len(before) / 3
        return {"is_faulty": is_faulty, "step": saved, "repeated": again if is_faulty else 0}
    interrupted = next(epoch for epoch, step, _ in unbroken if step == saved)
    due = collections.Counter(
        each for epoch, step, ids in unbroken if epoch == interrupted and step > saved for each in ids
    )
    passes = _by_epoch(resumed)
    given = collections.Counter(passes.pop(0) if due else ())
    earlier = _by_epoch(unbroken)[: interrupted + 1]
    # Ranks deal one order out differently, but its first steps hold the same rows.
    is_earlier = any(set(passes[0][:32]) == set(each[:32]) for each in earlier)
    repeated, missing = (given - due).total(), (due - given).total()
    is_faulty = bool(repeated or missing or is_earlier or len(passes[0]) != restart.rows)
    if restart.source == "cursor" and restart.fault == "new-shuffle":
        repeated = missing = None
    return {"is_faulty": is_faulty, "step": saved, "repeated": repeated, "missing": missing}


def _by_epoch(steps):
    passes = collections.defaultdict(list)
    for epoch, _, ids in steps:
        passes[epoch] += ids
    return list(passes.values())
