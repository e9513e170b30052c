import pytest

from loadaudit.auditor.report.model import HotLine, Loader, StageShare, Timing, Wait
from loadaudit.auditor.verify.advice import Situation, next_step
from loadaudit.auditor.verify.safety import Move, Obstacle
from loadaudit.auditor.verify.stage_times import Saving
from loadaudit.runtime.events.run import LoaderFacts

SENDING = [StageShare("sending between processes", 4.0, 0.7, "wait", "", None)]


def advice(workers=2, on_cpu=1.0, cores=16, speedup=3.0, stall=0.0, persistent=False, path="aug.py", **situation):
    verdict = "input-bound" if speedup > 1.2 else "not-input-bound"
    timing = Timing(log_ms=30, speedup=speedup, verdict=verdict, epoch_start_ms=stall)
    timing.replay_ms, timing.wait_ms = 30 / speedup, Wait(*[30 - 30 / speedup] * 4)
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
        ({"stages": SENDING, "batch_tensors": 64}, "put fewer, larger"),
        ({"stages": SENDING, "batch_tensors": 1, "batch_bytes": 2**26}, "send smaller batches"),
        ({"stages": SENDING, "batch_tensors": 2, "batch_bytes": 3000}, "use larger batches, or no workers"),
        ({"stages": SENDING, "batch_tensors": 2, "batch_bytes": 3000, "is_machine_busy": True}, "measure again"),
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


def barred(move, remedy, **more):
    return lambda moves: Obstacle(move, remedy, **more) if move in moves else None


def test_a_setting_that_was_not_shown_to_be_safe_gives_way_to_what_must_change_first():
    text = advice(obstacle_to=barred(Move.OTHER_READERS, "shard it", place="data.py:7"))
    assert text.endswith("; before you add workers, shard it (data.py:7)") and "about" not in text
    kept = advice(speedup=1.0, stall=2000, obstacle_to=barred(Move.PERSISTENCE, "share the epoch"))
    assert kept.endswith("share the epoch") and "persistent_workers=True" not in kept


def test_workers_that_would_reorder_a_stream_are_advised_with_that_condition():
    text = advice(obstacle_to=barred(Move.OTHER_READERS, "", needs_consent=True), tune_command="loadaudit tune x")
    assert "if the samples may come in another order" in text and "`loadaudit tune --any-order x`" in text


@pytest.mark.parametrize("figures", [{}, {"speedup": 1.0, "stall": 2000}])
def test_no_setting_is_advised_that_tune_has_not_offered(figures):
    text = advice(is_tuned=True, **figures)
    assert text and "more workers" not in text and "persistent_workers" not in text


def test_the_cpus_of_a_busy_machine_are_not_called_idle():
    assert "idle" in advice() and "idle" not in advice(is_machine_busy=True)


@pytest.mark.parametrize(
    ("workers", "share", "gain"), [(2, 0.6, "2.5x"), (2, 0.9, "3.0x"), (0, 0.6, "1.7x"), (2, 0.4, None)]
)
def test_the_gain_of_caching_follows_from_the_share_and_stops_at_the_replayed_step(workers, share, gain):
    text = advice(workers=workers, savings=(Saving("caching it", share, share),))
    assert f"caching it would make training up to {gain} faster" in text if gain else "caching" not in text


def test_an_installed_package_is_never_the_thing_to_edit():
    stages = [StageShare("ColorJitter", 4.0, 0.7, "cpu", "train.py", 9)]
    text = advice(cores=2, path="../env/site-packages/PIL/Image.py", stages=stages)
    assert "Image.py" not in text and "ColorJitter, at train.py:9" in text


def test_the_tune_command_is_given_only_where_settings_could_help():
    assert advice(tune_command="loadaudit tune x").endswith("`loadaudit tune x` measures it")
    assert "tune" not in advice(tune_command="loadaudit tune x", speedup=1.0)
