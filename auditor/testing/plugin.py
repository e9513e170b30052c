"""The pytest plugin. pytest imports it in every run, so it imports nothing until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from loadaudit.auditor.testing.support import VerifyLoader


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "fail a test that leaves torch patched, naming the attribute"
    parser.getgroup("loadaudit").addoption("--loadaudit-patches", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--loadaudit-patches"):
        from loadaudit.auditor.testing.support import PatchWatch

        config.pluginmanager.register(PatchWatch())


@pytest.fixture
def verify_loader() -> VerifyLoader:
    """Verify a loader, a factory, "FILE.py:NAME" or a command in a child process, and fail the test with findings."""
    from loadaudit.auditor.testing.support import VerifyLoader

    return VerifyLoader()
