import pytest

from loadaudit.auditor.verify import loaders


@pytest.fixture
def situations(monkeypatch):
    """What the advice is told of each loader. Unlike the advice itself, these facts do not depend on the clock."""
    told = []
    monkeypatch.setattr(loaders, "next_step", lambda loader, situation: told.append(situation) or "")
    return told
