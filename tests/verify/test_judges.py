"""The judges and the evidence that they declare, on recordings."""

import random

import pytest

from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.report import phrases
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.dry_run import SamplerAsked
from loadaudit.runtime.events.resources import Group, ResourceSnapshot, Unpicklable
from loadaudit.runtime.events.run import ChecksRan, EpochEnded, Finished, OwnFault, TracerLost
from loadaudit.runtime.events.samples import IdentityAsked, Iterated, Loop, ReaderStarted, ShardsGiven
from loadaudit.runtime.events.state import Attribute, Drawn, Draws, SamplerUsed, Seeded, StateChanged, StateUsed
from loadaudit.runtime.events.timing import ProfileTicks, Spot, Step, Window
from loadaudit.runtime.origins import LIBRARY, ErrorText, Frame
from tests.verify.recordings import MAIN, a_run, by, fetched, fired, iteration, judged, line, reason, worker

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
    assert "loadaudit's own probe failed" in reason(report, "stream-leak")
    assert "thread-leak" in report.checks and not report.findings and not report.failure


def test_a_fault_in_the_driver_is_no_crash_of_the_loader():
    report = judged(a_run(), by(MAIN, OwnFault("driver", ErrorText("KeyError", (), "KeyError: 3"))), exit_code=1)
    assert report.failure.startswith("loadaudit itself failed") and not report.findings


def test_a_check_that_cannot_apply_is_neither_run_nor_missed():
    report = judged(a_run())
    assert {"uneven-ranks", "broken-resume"}.isdisjoint([*report.checks, *report.undecided])


def test_the_summary_counts_what_could_not_be_decided_and_a_gate_fails_on_it():
    report = judged(a_run())
    assert report.undecided == ["lost-samples", "data-bound", "mutated-samples"]
    assert "3 could not decide" in phrases.summary(report)
    for words, passes in (([], True), (["not-checked"], False)):
        FailOn.parse(words, "").apply(report)
        assert report.passed is passes


def test_a_finding_whose_check_lacked_evidence_is_untested(work):
    work.write("train.py", UNSHARDED)
    ran = by(MAIN, LineRan(line(5).path, 5))
    report = judged(a_run(2, is_stream=True), ran, fetched(0, range(50)), fetched(1, range(50, 100)))
    assert [(each.code, each.verdict) for each in report.findings] == [("LA402", "untested")]
    whole = fetched(0, range(50), exhausted=True), fetched(1, range(50, 100), exhausted=True)
    assert judged(a_run(2, is_stream=True), ran, *whole).findings[0].verdict == "ran-clean"


def test_workers_that_repeat_each_other_only_from_the_second_epoch():
    second = by(worker(None, epoch=2), iteration(2, is_stream=True), Iterated(9, complete=True))
    first = fetched(0, range(20), True), fetched(1, range(20, 40), True)
    report = judged(a_run(2, is_stream=True), *first, second, *(fetched(each, range(40), True, 2) for each in (0, 1)))
    assert fired(report) == {"duplicate-samples"}


def test_what_a_rank_only_prefetched_does_not_count():
    events = [*without(a_run(2, is_stream=True), Iterated), *fetched(0, range(20)), *fetched(1, range(20))]
    assert not fired(judged(events))


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_readers_of_a_long_epoch_are_told_from_readers_that_draw_with_replacement(seed):
    dice = random.Random(seed)
    shuffled = [fetched(each, dice.sample(range(20_000), 800)) for each in (0, 1)]
    drawn = [fetched(each, dice.choices(range(20_000), k=800)) for each in (0, 1)]
    assert fired(judged(a_run(2, is_stream=True), *shuffled)) == {"duplicate-samples"}
    assert not fired(judged(a_run(2, is_stream=True), *drawn))


@pytest.mark.parametrize(
    ("lists", "asks", "repeats", "decided"),
    [
        ("abcd dcba", False, True, True),
        ("abcd dcba", True, False, False),
        ("ab cd", True, False, True),
        ("abc bcd", True, True, True),
    ],
)
def test_the_files_that_each_worker_was_given_decide_a_long_epoch(lists, asks, repeats, decided):
    given = [by(worker(number), ShardsGiven(list(own), "a.tar", False)) for number, own in enumerate(lists.split())]
    asked = by(worker(0), IdentityAsked(())) if asks else ()
    report = judged(a_run(2, is_stream=True), fetched(0, range(20)), fetched(1, range(20, 40)), *given, asked)
    assert ("duplicate-samples" in fired(report), "duplicate-samples" in report.checks) == (repeats, decided)


def asked(batches):
    return SamplerAsked(batches, 4 * batches, 4, True, False, 4000, "0", 0)


def test_the_sampler_shows_a_long_epoch_that_is_shorter_than_its_length():
    assert fired(judged(a_run(length=1000), by(MAIN, asked(900)))) == {"lost-samples"}
    assert "lost-samples" in judged(a_run(length=1000), by(MAIN, asked(1000))).checks


@pytest.mark.parametrize(("runs_to_end", "expected"), [(True, {"uneven-ranks"}), (False, set())])
def test_uneven_ranks_are_a_fault_only_where_the_loop_has_no_way_out(runs_to_end, expected):
    ranks = [MAIN._replace(rank=rank) for rank in (0, 1)]
    runs = [a_run(reader=each, world=2, loop=Loop(runs_to_end=runs_to_end)) for each in ranks]
    report = judged(*runs, *(by(each, EpochEnded(50 + each.rank, True, None)) for each in ranks))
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
    used = by(worker(0), StateUsed(["dataset.level"] * read, ["dataset.level"] * changed, []))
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
