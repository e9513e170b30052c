import pytest

from loadaudit.auditor.report.model import HotLine, Loader, Timing
from loadaudit.auditor.verify.advice import next_step


def advice(workers=2, on_cpu=1.0, cores=16, speedup=3.0, stall=0.0, persistent=False):
    timing = Timing(
        log_ms=30, speedup=speedup, verdict="input-bound" if speedup > 1.2 else "not-input-bound", epoch_start_ms=stall
    )
    loader = Loader("train", 100, timing, [HotLine("aug.py", 8, 1.0, "cpu", on_cpu)], workers=workers)
    return next_step(loader, {"length": 100, "persistent": persistent}, main_cpu=0.5, cores=cores)


@pytest.mark.parametrize(
    ("figures", "start"),
    [
        ({}, "use more workers, about 6 instead of 2"),
        ({"cores": 2, "on_cpu": 0.0}, "use more workers"),
        ({"cores": 2}, "not more workers, since the CPUs are full: mend aug.py:8"),
        ({"speedup": 40.0}, "mend aug.py:8"),
        ({"speedup": 1.0, "stall": 2000}, "set `persistent_workers=True`"),
        ({"speedup": 1.0, "stall": 2000, "persistent": True}, "leave the loader"),
        ({"speedup": 1.0}, "leave the loader"),
    ],
)
def test_the_next_step_follows_the_figures(figures, start):
    assert advice(**figures).startswith(start)
