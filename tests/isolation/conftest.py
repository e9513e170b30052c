import sys
import tempfile
from pathlib import Path

import pytest

from tests.isolation import servers
from tests.isolation.support import Machine


@pytest.fixture
def machine(request, tmp_path):
    if sys.platform != "linux":
        pytest.skip("the kinds of machine are played with Linux's tools")
    with tempfile.TemporaryDirectory() as temporary:
        yield Machine(request.param, tmp_path, Path(temporary))


@pytest.fixture
def web():
    with servers.web_server() as server:
        yield server


@pytest.fixture
def redis():
    """Its list `jobs` holds the numbers up to 1,000."""
    with servers.redis_server() as server:
        server.client.rpush("jobs", *range(1000))
        yield server
