"""The judges and the evidence that they declare, on recordings."""

import random

import pytest

from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.report import phrases
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.resources import Group, ResourceSnapshot, Unpicklable
from loadaudit.runtime.events.run import ChecksRan, Finished, LoaderMade, OwnFault, TracerLost
from loadaudit.runtime.events.samples import IdentityAsked, Loop, ReaderStarted, Source
from loadaudit.runtime.events.state import Attribute, Drawn, Draws, SamplerUsed, Seeded, StateChanged, StateUsed
from loadaudit.runtime.events.timing import ProfileTicks, Spot, Step, Window
from loadaudit.runtime.origins import LIBRARY, ErrorText, Frame
from tests.verify.recordings import (
    MAIN,
    a_run,
    by,
    delivered,
    fetched,
    fired,
    iteration,
    judged,
    line,
    outcome,
    reason,
    rows,
    worker,
)

UNSHARDED = """
    from torch.utils.data import DataLoader, IterableDataset
    class Rows(IterableDataset):
        def __iter__(self):
            yield from range(10**6)
    loader = DataLoader(Rows(), num_workers=2)
    """


@pytest.fixture(autouse=True)
def script(work):
    work.write("train.py", "pass\n" * 9)


def without(events, kind):
    return [each for each in events if not isinstance(each, kind)]


def test_every_check_declares_its_evidence():
    assert all(check.needs for check in CHECKS)


def test_with_no_evidence_only_what_needs_no_probe_is_listed_as_run():
    report = judged(without(a_run(workers=2), ChecksRan))
    assert set(report.checks) == {"hang", "crash"}


def test_workers_that_the_probes_did_not_reach_are_not_called_clean():
    report = judged(without(a_run(workers=2), ReaderStarted))
    assert "stream-leak" not in report.checks and "did not reach its workers" in reason(report, "stream-leak")


def test_a_lost_tracer_leaves_what_needs_it_undecided():
    report = judged(a_run(), by(MAIN, TracerLost()))
    assert {"swallowed-exception", "stream-leak"} <= set(report.undecided) and "hang" in report.checks


def test_a_fault_in_a_probe_is_reported_as_ours_and_costs_only_its_checks():
    report = judged(a_run(), by(MAIN, OwnFault("Streams", ErrorText("KeyError", (), "KeyError: 3"))))
    assert "loadaudit itself failed (Streams)" in reason(report, "stream-leak")
    assert "thread-leak" in report.checks and not report.findings and not report.failure


def test_a_fault_in_the_driver_is_no_crash_of_the_loader():
    report = judged(a_run(), by(MAIN, OwnFault("driver", ErrorText("KeyError", (), "KeyError: 3"))), exit_code=1)
    assert report.failure.startswith("loadaudit itself failed") and not report.findings


def test_a_check_that_cannot_apply_is_neither_run_nor_missed():
    report = judged(a_run())
    assert {"uneven-ranks", "broken-resume"}.isdisjoint([*report.checks, *report.undecided])


def test_the_summary_counts_what_could_not_be_decided_and_a_gate_fails_on_it():
    report = judged(a_run(), delivered(range(40), field="key"))
    assert report.undecided == ["lost-samples", "data-bound", "mutated-samples"]
    assert "3 could not decide" in phrases.summary(report)
    for words, passes in (([], True), (["not-checked"], False)):
        FailOn.parse(words, "").apply(report)
        assert report.passed is passes


def test_a_finding_whose_check_lacked_evidence_is_untested(work):
    work.write("train.py", UNSHARDED)
    ran = by(MAIN, LineRan(line(5).path, 5))
    report = judged(a_run(2, is_stream=True), ran, fetched(range(50), range(50, 100)))
    assert [(each.code, each.verdict) for each in report.findings] == [("LA402", "untested")]
    whole = delivered(range(50), range(50, 100), ended=True)
    assert judged(a_run(2, is_stream=True), ran, whole).findings[0].verdict == "ran-clean"


def test_a_loader_that_never_ran_is_not_clean_because_another_did(work):
    work.write("train.py", UNSHARDED)
    other = by(MAIN, LineRan(line(5).path, 5), LoaderMade((line(5),)))
    report = judged(a_run(2, is_stream=True), other, delivered(range(50), range(50, 100), ended=True))
    assert [(each.code, each.verdict) for each in report.findings] == [("LA402", "untested")]
    assert outcome(report, "duplicate-samples") == "passed" and "never ran" in reason(report, "loader")


def test_each_loader_has_its_own_outcomes():
    other = MAIN._replace(loader="validation", data_loader="other")
    sound = [*a_run(2, is_stream=True), *delivered(range(20), range(20, 40), ended=True)]
    doubled = [*a_run(2, is_stream=True, reader=other), *delivered(range(40), range(40), ended=True, reader=other)]
    report = judged(sound, doubled)
    assert [each.outcomes["duplicate-samples"].outcome for each in report.loaders] == ["passed", "failed"]
    assert [each.account.repeated for each in report.loaders] == [0, 40]


def test_workers_that_repeat_each_other_only_from_the_second_epoch():
    second = by(worker(None, epoch=2), iteration(2, is_stream=True))
    epochs = delivered(range(20), range(20, 40), ended=True), delivered(range(40), range(40), ended=True, epoch=2)
    assert fired(judged(a_run(2, is_stream=True), second, *epochs)) == {"duplicate-samples"}


def test_what_a_rank_only_prefetched_does_not_count():
    report = judged(a_run(2, is_stream=True), fetched(range(20), range(20)))
    assert not fired(report) and outcome(report, "duplicate-samples") == "undecided"


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_readers_of_a_long_epoch_are_told_from_readers_that_draw_with_replacement(seed):
    dice = random.Random(seed)
    shuffled = delivered(*(dice.sample(range(20_000), 2400) for _ in range(2)))
    drawn = delivered(*(dice.choices(range(20_000), k=2400) for _ in range(2)))
    assert outcome(judged(a_run(2, is_stream=True), shuffled), "duplicate-samples") == "failed"
    assert outcome(judged(a_run(2, is_stream=True), drawn), "duplicate-samples") == "passed"


def test_a_partial_read_says_how_far_it_went_and_clears_no_loss():
    report = judged(a_run(2, is_stream=True), delivered(range(200), range(200, 400)))
    assert "the first 400 samples" in report.loaders[0].outcomes["duplicate-samples"].detail
    assert outcome(report, "lost-samples") == "undecided" and report.loaders[0].account.missing is None


@pytest.mark.parametrize(
    ("lists", "asks", "expected"),
    [
        ("abcdefgh hgfedcba", False, {"duplicate-samples"}),
        ("abcdefgh hgfedcba", True, set()),
        ("abcd efgh", True, set()),
        ("abcdef cdefgh", True, {"duplicate-samples"}),
        ("abc def", True, {"lost-samples"}),
    ],
)
def test_the_files_that_each_worker_was_given_show_the_faults_of_a_long_epoch(lists, asks, expected):
    given = [by(worker(n), rows(Source.SHARDS, own, True, field="file")) for n, own in enumerate(lists.split())]
    alone = by(
        worker(0, workers=1),
        rows(Source.SHARDS, "abcdefgh", True, number=1, field="file"),
        rows(Source.ONE_READER, range(100)),
    )
    asked = by(worker(0), IdentityAsked(())) if asks else ()
    assert (
        fired(judged(a_run(2, is_stream=True), delivered(range(20), range(20, 40)), *given, alone, asked)) == expected
    )


def test_the_sampler_shows_a_long_epoch_that_is_shorter_than_its_length():
    def judge_sampler(size):
        asked = by(MAIN, rows(Source.SAMPLER, range(size), ended=True, field="key"))
        return judged(a_run(length=1000, size=4000), delivered(range(160), field="key"), asked)

    assert fired(judge_sampler(3600)) == {"lost-samples"}
    assert outcome(judge_sampler(4000), "lost-samples") == "passed"


@pytest.mark.parametrize(("runs_to_end", "expected"), [(True, {"uneven-ranks"}), (False, set())])
def test_uneven_ranks_are_a_fault_only_where_the_loop_has_no_way_out(runs_to_end, expected):
    ranks = [MAIN._replace(rank=rank) for rank in (0, 1)]
    runs = [a_run(reader=each, world=2, loop=Loop(runs_to_end=runs_to_end)) for each in ranks]
    epochs = [delivered(range(1000 * e.rank, 1004 * e.rank + 200), ended=True, reader=e, field="key") for e in ranks]
    report = judged(*runs, *epochs)
    assert fired(report) == expected and ("uneven-ranks" in report.undecided) is not runs_to_end


@pytest.mark.parametrize(
    ("source", "is_repeated", "fires"), [("pass", True, True), ("pass", False, False), ("s.set_epoch(1)", True, False)]
)
def test_one_epoch_decides_an_unset_sampler_only_where_nothing_can_set_it(work, source, is_repeated, fires):
    work.write("train.py", f"{source}\n" * 3)
    report = judged(a_run(loop=Loop(is_repeated)), by(MAIN, SamplerUsed((line(2),), passes=1)))
    assert ("repeated-randomness" in fired(report)) is fires
    assert ("repeated-randomness" in report.undecided) is not fires


@pytest.mark.parametrize(("constant", "count", "fires"), [(True, 32, True), (False, 32, False), (True, 1, False)])
def test_one_seed_for_every_sample(constant, count, fires):
    assert bool(fired(judged(a_run(), by(MAIN, Seeded(line(3), constant, 32, [], count=count))))) is fires


@pytest.mark.parametrize(("read", "changed", "fires"), [(1, 0, True), (0, 0, False), (1, 1, False)])
def test_a_change_is_stale_only_if_workers_read_it_and_do_not_make_it_themselves(read, changed, fires):
    used = by(worker(0), StateUsed(["dataset.level"] * read, ["dataset.level"] * changed))
    change = by(MAIN._replace(epoch=2), StateChanged(Attribute("dataset.level", (line(4),)), "0", "1"))
    assert fired(judged(a_run(2, persistent=True), used, change)) == ({"stale-worker-state"} if fires else set())


def test_what_a_library_cannot_pickle_is_one_note_that_asks_for_no_edit_there():
    inside = (Frame("/env/site-packages/trl/trainer.py", 9, "prepare", LIBRARY),)
    events = [Unpicklable(f"dataset.steps[{number}]", "no", "", inside, is_users=False) for number in range(5)]
    (finding,) = judged(a_run(2), by(MAIN, *events)).findings
    assert (finding.severity, finding.path, finding.line) == ("note", "train.py", 1)
    assert "dataset.steps[4]" in finding.evidence[-1]


def test_a_librarys_copied_generators_are_one_finding_at_the_loader():
    inside = [(Frame("/env/site-packages/augment/core.py", number, "seed", LIBRARY),) for number in (1, 2, 3)]
    drawn = [Drawn(f"dataset.steps[{at[0].line}].rng", "a", "b", False, False, at) for at in inside]
    draws = [by(worker(number), Draws(1, drawn, [], False, False)) for number in range(2)]
    (finding,) = judged(a_run(2), *draws).findings
    assert (finding.check, finding.path, finding.line) == ("repeated-randomness", "train.py", 1)
    assert "worker_init_fn" in finding.remedy


@pytest.mark.parametrize("from_factory", [False, True])
def test_one_more_file_for_each_call_of_the_factory_is_no_leak(from_factory):
    groups = [Group("file", (line(2),), size, "/run.log", 1, from_factory) for size in (1, 2)]
    assert (
        bool(fired(judged(a_run(), by(MAIN, *(ResourceSnapshot("drop", streams=[each]) for each in groups)))))
        is not from_factory
    )


def windows(pairs, wait):
    """Steps in milliseconds."""
    return by(
        MAIN,
        *(
            Window(mode, cycle, 12, [Step(step / 1000, wait / 1000 * (mode == "log"))] * 12, [])
            for cycle, pair in enumerate(pairs)
            for mode, step in zip(("log", "replay"), pair, strict=True)
        ),
    )


def timing(*groups, **ending):
    return judged(*groups, replays=True, **ending).loaders[0].timing


def test_a_step_that_speeds_up_is_not_the_loaders_fault():
    assert timing(a_run(), windows([(40, 40), (40, 40), (40, 20), (20, 20), (20, 20)], 0)).verdict != "input-bound"


def test_a_drift_that_both_windows_share_does_not_widen_the_interval():
    found = timing(a_run(), windows([(90, 30), (60, 20), (45, 15), (30, 10), (30, 10)], 34))
    assert found.verdict == "input-bound" and found.speedup_interval == pytest.approx([2.92, 3.08], abs=0.01)


@pytest.mark.parametrize(
    ("on_cpu", "verdict", "said"), [(True, "input-bound", "compete"), (False, "inconclusive", "nothing")]
)
def test_a_gain_far_above_the_wait_needs_a_reason(on_cpu, verdict, said):
    spots = by(worker(0), ProfileTicks([(Spot(line(2), "", on_cpu, False), 1.0)], [], 9, False))
    found = timing(a_run(2), windows([(20, 10)] * 5, 0.5), spots)
    assert found.verdict == verdict and said in found.caveat


def test_a_busy_machine_is_named():
    assert "busy" in timing(a_run(), windows([(20, 10)] * 5, 10), busy_share=0.6).caveat


def test_a_command_that_was_killed_behind_a_pipe_has_failed():
    assert "killed" in judged(without(a_run(), Finished), exit_code=0).failure
