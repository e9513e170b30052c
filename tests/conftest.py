import tempfile
from pathlib import Path

import pytest

from tests.support import Workspace


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty project that is the working directory."""
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    # Short, because torch puts sockets in it, whose paths hold 108 bytes at most.
    with tempfile.TemporaryDirectory() as temporary:
        yield Workspace(folder, Path(temporary))
