import pytest

from loadaudit.auditor.report.model import HotLine, Loader, StageShare, Timing
from loadaudit.auditor.verify.advice import Situation, next_step
from loadaudit.runtime.events.run import LoaderFacts


def advice(workers=2, on_cpu=1.0, cores=16, speedup=3.0, stall=0.0, persistent=False, path="aug.py", **situation):
    verdict = "input-bound" if speedup > 1.2 else "not-input-bound"
    timing = Timing(log_ms=30, speedup=speedup, verdict=verdict, epoch_start_ms=stall)
    loader = Loader("train", 100, timing, [HotLine(path, 8, 1.0, "cpu", on_cpu)], workers=workers)
    loader.stages = situation.pop("stages", [])
    facts = LoaderFacts("DataLoader", "DataLoader", length=100, workers=workers, persistent=persistent)
    return next_step(loader, Situation(facts, is_command=False, cores=cores, main_cpu=0.5, **situation))


@pytest.mark.parametrize(
    ("figures", "start"),
    [
        ({}, "use more workers, about 6 instead of 2"),
        ({"cores": 2, "on_cpu": 0.0}, "use more workers"),
        ({"cores": 2}, "not more workers, since the CPUs are full: speed up aug.py:8"),
        ({"stages": [StageShare("sending between processes", 4.0, 0.7, "wait", "", None)]}, "put fewer, larger"),
        ({"copy_share": 0.9}, "copy whole batches with `non_blocking=True`"),
        ({"copy_share": 0.9, "speedup": 1.0}, "leave the loader"),
        ({"shards": 4}, "use more workers, about 4 instead of 2"),
        ({"speedup": 40.0}, "speed up aug.py:8"),
        ({"speedup": 1.0, "stall": 2000}, "set `persistent_workers=True`"),
        ({"speedup": 1.0, "stall": 2000, "persistent": True}, "leave the loader"),
        ({"speedup": 1.0}, "leave the loader"),
    ],
)
def test_the_next_step_follows_the_figures(figures, start):
    assert advice(**figures).startswith(start)


def test_a_setting_that_was_not_shown_to_be_safe_gives_way_to_what_must_change_first():
    assert advice(before_more_workers="shard it").endswith("; before you add workers, shard it")
    assert "about" not in advice(before_more_workers="shard it")
    kept = advice(speedup=1.0, stall=2000, before_persistent_workers="share the epoch")
    assert kept.endswith("share the epoch") and "persistent_workers=True" not in kept


def test_an_installed_package_is_never_the_thing_to_edit():
    stages = [StageShare("ColorJitter", 4.0, 0.7, "cpu", "train.py", 9)]
    text = advice(cores=2, path="../env/site-packages/PIL/Image.py", stages=stages)
    assert "Image.py" not in text and "ColorJitter, at train.py:9" in text


def test_the_tune_command_is_given_only_where_settings_could_help():
    assert advice(tune_command="loadaudit tune x").endswith("`loadaudit tune x` measures it")
    assert "tune" not in advice(tune_command="loadaudit tune x", speedup=1.0)
