"""Verify generated pipelines, print each disagreement with the truth, and exit with 1 if the bar is missed."""

import argparse
import functools
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.pipelines.drawing import draw
from tests.pipelines.restart_trial import run_restart
from tests.pipelines.restarts import draw_restart
from tests.pipelines.scoring import Tally
from tests.pipelines.trial import disagreements, run_trial
from tests.pipelines.verifying import verify_by_command, verify_in_forks


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.pipelines", description=__doc__)
    parser.add_argument("--count", type=int, default=54, help="how many pipelines; 54 plant each fault once")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other pipelines")
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="only the pipelines of these numbers")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each factory and its data in DIR/SEED-N/")
    parser.add_argument("--jobs", type=int, default=1, help="pipelines at a time")
    parser.add_argument("--restarts", action="store_true", help="training scripts that resume, in place of factories")
    how = parser.add_mutually_exclusive_group()
    how.set_defaults(verify=verify_in_forks)
    how.add_argument(
        "--command",
        dest="verify",
        action="store_const",
        const=verify_by_command,
        help="start the real `loadaudit verify` for each, which is slower than a fork of this process",
    )
    how.add_argument(
        "--truth-only", dest="verify", action="store_const", const=None, help="only count the ids, and verify nothing"
    )
    arguments = parser.parse_args()
    if arguments.restarts and arguments.verify is verify_by_command:
        parser.error("--restarts runs only in forks")
    return arguments


def main():
    arguments = parse_arguments()
    drawing = draw_restart if arguments.restarts else draw
    pipelines = [drawing(arguments.seed, number) for number in arguments.only or range(arguments.count)]
    all_scores = []
    forks = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.jobs, forks) as pool:
        folder = Path(arguments.keep or scratch).resolve()
        trial = functools.partial(
            run_restart if arguments.restarts else run_trial, folder=folder, verify=arguments.verify
        )
        for pipeline, scores in zip(pipelines, pool.map(trial, pipelines), strict=True):
            all_scores += scores
            if text := disagreements(pipeline, scores):
                print(text, end="\n\n", flush=True)
    tally = Tally(all_scores)
    if arguments.verify is None:
        print(f"{len(pipelines)} pipelines, {len(all_scores)} contradictions of their truth")
        return int(tally.has_wrong_marks)
    print(f"{len(pipelines):6}  pipelines\n{tally}")
    return int(not tally.meets_the_bar)


if __name__ == "__main__":
    sys.exit(main())
