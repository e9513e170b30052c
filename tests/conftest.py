import os
import tempfile
from pathlib import Path

import pytest

from tests.support import Workspace

# The tests run side by side, and OpenMP's idle threads would spin on the cores that the others need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty project that is the working directory."""
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    # Short, because torch puts sockets in it, whose paths hold 108 bytes at most.
    with tempfile.TemporaryDirectory() as temporary:
        yield Workspace(folder, Path(temporary))
