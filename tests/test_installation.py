"""The package as others install it. These tests need a package index."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import PATCH, ROOT

pytestmark = pytest.mark.slow


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def commit(folder):
    run("git", "init", "-q", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Test", cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed."""
    folder = tmp_path_factory.mktemp("repository") / "loadaudit"
    shutil.copytree(
        ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "__pycache__")
    )
    commit(folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_runs_outside_the_checkout(work, repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", repository)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "-q", requirement)
    installed = {path.name for path in next((tmp_path / "env/lib").glob("*/site-packages")).iterdir()}
    assert "loadaudit" in installed and not installed & {"rules", "runtime", "auditor", "torch"}
    work.write("a.py", PATCH)
    work.write("rules.py", "rows = range(9)\n")
    assert "LA101" in run(tmp_path / "env/bin/loadaudit", "check", "--format", "html", check=False).stdout
    assert "27 batches" in run(tmp_path / "env/bin/loadaudit", "verify", "rules.py:rows").stdout


def test_the_pre_commit_hook(work, repository, tmp_path):
    work.write("pyproject.toml", '[tool.loadaudit]\nexclude = ["vendor/"]\n')
    for name in ("a.py", "vendor/b.py"):
        work.write(name, PATCH)
    work.write("c.ipynb", '{"cells": [{"cell_type": "code", "source": "KeyError(1)"}]}')
    commit(work.folder)
    environment = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / "home")}
    done = run(
        sys.executable,
        "-m",
        "pre_commit",
        "try-repo",
        repository,
        "loadaudit",
        "--all-files",
        check=False,
        env=environment,
    )
    assert done.returncode == 1 and "a.py:4:5: LA101" in done.stdout and "c.ipynb:cell 1" in done.stdout, done.stdout
    assert "vendor" not in done.stdout
    assert not run("git", "status", "--porcelain").stdout
