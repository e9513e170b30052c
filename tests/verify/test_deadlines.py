"""When a sampler is given up."""

import time

import pytest

from loadaudit.runtime.deadlines import is_too_slow


@pytest.mark.parametrize(
    ("spent", "length", "gives_up"), [(100, 2000, False), (100, 10**10, True), (100, None, False), (1001, None, True)]
)
def test_a_hopeless_pace_does_not_wait_for_the_deadline(spent, length, gives_up):
    assert is_too_slow(time.monotonic() - spent, 1000, length, seconds=1000) is gives_up
