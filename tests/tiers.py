"""Share a table of cases among `make test`, `make test-slow` and `make test-exhaustive`."""

import pytest


def by_tier(cases, slow_every=4):
    """The first file that shows each check is quick. A healthy twin is in the tier of its faulty one."""
    quick = {name: case["file"] for case in reversed(cases) for name in case.get("expect", ())}.values()
    others = list(dict.fromkeys(case["file"] for case in cases if case["file"] not in quick))
    marks = dict.fromkeys(others, pytest.mark.exhaustive) | dict.fromkeys(others[::slow_every], pytest.mark.slow)
    return [pytest.param(case, marks=marks.get(case["file"], ())) for case in cases]
