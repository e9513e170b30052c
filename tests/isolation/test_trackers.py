"""A script that logs to a tracker runs without its server, and one that reads from it is told why it cannot.

The trackers here are stand-ins that have only what the hooks touch.
"""

import pytest

from tests.isolation.support import OVERLAY, modes

pytestmark = modes(OVERLAY)

WANDB = """
import os
class Run:
    def __init__(self, mode):
        self.mode = mode or os.environ["WANDB_MODE"]
    def use_artifact(self, name):
        return None
def init(mode=None):
    return Run(mode)
"""
MLFLOW_ERRORS = """
class MlflowException(Exception):
    def __init__(self, error_code):
        self.error_code = error_code
"""
IMPORTS = """
import wandb
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service.utils import _resolve_tracking_uri as resolve
"""


@pytest.fixture(autouse=True)
def trackers(machine, monkeypatch):
    machine.write("wandb.py", WANDB)
    machine.write("mlflow/__init__.py", "")
    machine.write("mlflow/exceptions.py", MLFLOW_ERRORS)
    machine.write("mlflow/tracking/_tracking_service/utils.py", "def _resolve_tracking_uri(uri):\n    return uri")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:1")


def test_trackers_are_off_or_local_whatever_the_code_asks(machine):
    source = """
assert wandb.init(mode="online").mode == os.environ["WANDB_MODE"] == "disabled"
assert all(resolve(each).startswith("file:///") for each in ("http://127.0.0.1:2", "databricks", "mysql://db"))
assert all(resolve(each) == each for each in ("sqlite:///runs.db", "./mlruns"))
assert "MLFLOW_RUN_ID" not in os.environ
"""
    machine.passes(IMPORTS + source, WANDB_MODE="online", MLFLOW_RUN_ID="0" * 32)


def test_an_allowed_tracker_is_left_as_it_is(machine):
    source = "assert wandb.init().mode == 'online' and resolve('http://127.0.0.1:2') == 'http://127.0.0.1:2'"
    machine.passes(IMPORTS + source, "--allow-host", "127.0.0.1", WANDB_MODE="online")


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("wandb.init().use_artifact('data:latest').download()", "127.0.0.1:1 (Weights & Biases)"),
        ("resolve('http://127.0.0.1:2')\nraise MlflowException('RESOURCE_DOES_NOT_EXIST')", "127.0.0.1:2 (MLflow)"),
    ],
    ids=["wandb", "mlflow"],
)
def test_a_script_that_reads_from_its_tracker_is_told_why_it_failed(machine, source, named):
    text = machine.stops(IMPORTS + source)
    assert named in text and f"`--allow-host {named.split()[0]}`" in text


def test_a_tracker_is_not_blamed_for_a_command_that_ends_well_without_a_loader(machine):
    outcome = machine.verify("--", "python", "-c", "import wandb; wandb.init()")
    assert outcome.code == 2 and "no loader was seen" in outcome.text
