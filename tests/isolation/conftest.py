import sys
import tempfile
from pathlib import Path

import pytest

from tests.isolation.support import Machine


@pytest.fixture
def machine(request, tmp_path):
    if sys.platform != "linux":
        pytest.skip("the kinds of machine are played with Linux's tools")
    with tempfile.TemporaryDirectory() as temporary:
        yield Machine(request.param, tmp_path, Path(temporary))
