"""Share a table of cases among `make test`, `make test-slow` and `make test-exhaustive`."""

import pytest


def by_tier(cases, slow_every=4, shown_elsewhere=()):
    """The first file that shows each check gets no mark. Its healthy twins are slow, and others follow their file."""
    firsts = {name: case["file"] for case in reversed(cases) for name in case.get("expect", ())}
    others = list(dict.fromkeys(case["file"] for case in cases if case["file"] not in firsts.values()))
    marks = dict.fromkeys([*firsts.values(), *others], pytest.mark.exhaustive)
    marks |= dict.fromkeys(others[::slow_every], pytest.mark.slow)
    marks |= {file: () for name, file in firsts.items() if name not in shown_elsewhere}
    twins = {file: pytest.mark.slow for file, mark in marks.items() if mark == ()}
    return [pytest.param(case, marks=(marks if case.get("expect") else marks | twins)[case["file"]]) for case in cases]
