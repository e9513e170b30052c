import pytest

from tests.support import Workspace


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty project that is the working directory."""
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return Workspace(folder)
