"""The recipes' own shell, run as their CI systems run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import CASES, HELD, PATCH, ROOT

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent


def bash(script, **variables):
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables}
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script], env=environment, capture_output=True, text=True, check=False
    )


def run_action(tmp_path, **inputs):
    """Returns the finished shell, and the files that GitHub would have given it."""
    (tmp_path / "loadaudit-env").symlink_to(BIN.parent)
    files = {name: str(tmp_path / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][1]
    variables = dict.fromkeys(step["env"], "") | {"PATHS": "."} | inputs
    return bash(step["run"], RUNNER_TEMP=str(tmp_path), **files, **variables), files


@pytest.mark.exhaustive
def test_the_github_action_rehearses_a_restart(work, tmp_path):
    work.copy_case(CASES / "restarts" / "random_offsets_reseeded_at_start.py")
    command = "python random_offsets_reseeded_at_start.py"
    done, files = run_action(tmp_path, COMMAND=command, RESUME_WITH=f"{command} '--from-checkpoint'")
    assert done.returncode == 1 and "LA920" in done.stdout, done.stderr
    assert "160 samples are trained on again" in Path(files["GITHUB_STEP_SUMMARY"]).read_text()


def test_the_github_action(work, tmp_path):
    work.write("old.py", HELD)
    work.run("check", "--output", "base.json")
    work.write("rows.py", "def make():\n    KeyError(1)\n    return range(9)\n")
    hosts = "127.0.0.1:1\n127.0.0.1:2\n"
    inputs = {"PATHS": "old.py\nrows.py\n", "VERIFY": "rows.py:make", "ALLOW_HOST": hosts, "BASELINE": "base.json"}
    done, files = run_action(tmp_path, **inputs)
    assert done.returncode == 1 and done.stdout.count("\n::error ") == 1 and "::warning" not in done.stdout, done.stderr
    assert "confirmed" in Path(files["GITHUB_STEP_SUMMARY"]).read_text()
    reports = Path(Path(files["GITHUB_OUTPUT"]).read_text().strip().removeprefix("reports="))
    assert len(json.loads((reports / "loadaudit.sarif").read_text())["runs"][0]["results"]) == 1


def test_the_github_action_says_that_the_data_has_changed(work, tmp_path):
    source = "def train():\n    return [[n, n + 1] for n in range(0, {}, 2)]\ndef valid():\n    return [[100, 101]]\n"
    work.write("rows.py", source.format(60))
    work.verify("rows.py:train", "rows.py:valid")
    work.write("rows.py", source.format(40))
    inputs = {"VERIFY": "rows.py:train rows.py:valid", "COMPARE": "../report.json", "FAIL_ON": "data-changed"}
    done, files = run_action(tmp_path, **inputs)
    summary = Path(files["GITHUB_STEP_SUMMARY"]).read_text()
    assert done.returncode == 1 and "data changed" in summary and "40 samples, and before 60" in summary, done.stderr


def test_the_gitlab_job(work):
    work.write("a.py", PATCH)
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["loadaudit"]
    assert bash("\n".join(job["script"])).returncode == 1
    assert all("LA101" in Path(path).read_text() for path in job["artifacts"]["reports"].values())
