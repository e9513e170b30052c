"""Get loadaudit's JSON report on a factory. Nothing else here knows loadaudit."""

import json
import os
import subprocess
import sys

from tests.verify.forked import verify_factory

TIMEOUT = 60
BATCHES = 100
"""More than a healthy epoch or first pass has. Reading endless streams takes most of the time, and this bounds it."""


def verify_by_command(pipeline, factory):
    """As a user would. Each of the run's processes imports torch, which takes most of the time."""
    command = [sys.executable, "-m", "loadaudit", "verify", f"{factory.name}:make_loader", "--format", "json"]
    command += ["--batches", str(BATCHES), "--timeout", str(TIMEOUT)]
    if pipeline.ranks > 1:
        command += ["--ranks", str(pipeline.ranks)]
    finished = subprocess.run(command, cwd=factory.parent, capture_output=True, text=True, check=False)
    if not finished.stdout.strip():
        raise RuntimeError(f"loadaudit gave no report, and status {finished.returncode}:\n{finished.stderr}")
    return json.loads(finished.stdout)


def verify_in_forks(pipeline, factory):
    """The same checks in forks of this process, which has imported torch already, and without the timing."""
    ranks = pipeline.ranks if pipeline.ranks > 1 else 0
    before = os.getcwd()
    os.chdir(factory.parent)
    try:
        return verify_factory(f"{factory.name}:make_loader", batches=BATCHES, timeout=TIMEOUT, ranks=ranks).report
    finally:
        os.chdir(before)
