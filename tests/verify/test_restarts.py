"""`verify --resume`: a command is killed after its own checkpoint, and started again."""

import json
import shlex
import sys

import pytest

from loadaudit.auditor.errors import Refusal
from tests.support import CASES
from tests.tiers import by_tier
from tests.verify.forked import verify_script

SHARED = json.loads((CASES / "restarts" / "cases.json").read_text())
FIGURES = {
    "weights_restored_data_restarts.py": {"step": 20, "repeated": 160, "missing": 160},
    "random_offsets_reseeded_at_start.py": {"step": 20, "repeated": 160, "missing": None},
    "background_saver_counts_prefetched_rows.py": {"step": 20, "repeated": 0, "missing": 128},
    "resumed_on_fewer_ranks.py": {"step": 20, "repeated": 160, "missing": 0},
    "lightning_resumed_mid_epoch.py": {"step": 20, "repeated": 160, "missing": 160},
    "trainer_ignores_data_skip.py": {"step": 10, "repeated": 160, "missing": 0},
}
REMEDIES = {"lightning_resumed_mid_epoch.py": "StatefulDataLoader", "trainer_ignores_data_skip.py": "ignore_data_skip"}
LOOP = """
    import os, sys, time, torch
    from torch.utils.data import DataLoader, TensorDataset
    torch.manual_seed(0)
    data, model = TensorDataset(torch.randn({rows}, 4)), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    step = first_epoch = done = 0
    if os.path.exists("state.pt") and "fresh" not in sys.argv:
        state = torch.load("state.pt")
        model.load_state_dict(state["model"])
        step, first_epoch, done = state["step"], state["epoch"], state["done"]
        {resumed}
    for epoch in range(first_epoch, 6):
        order = torch.randperm(len(data), generator=torch.Generator().manual_seed({seed})).tolist()
        for (rows,) in DataLoader(data, 4, sampler=order[4 * done :]):
            model(rows).square().mean().backward()
            optimizer.step()
            step, done = step + 1, done + 1
            if step == {saved}:
                torch.save({{"model": model.state_dict(), "step": step, "epoch": epoch, "done": done}}, "state.pt")
            {stepped}
        done = 0
    """


def rehearse(work, second=(), rows=200, saved=10, resumed="pass", stepped="pass", seed="epoch", **options):
    work.write("train.py", LOOP.format(rows=rows, saved=saved, resumed=resumed, stepped=stepped, seed=seed))
    return verify_script("train.py", resume_with=("train.py", *second), **{"timeout": 30, **options})


def resume_outcome(outcome):
    own = outcome.report["loaders"][0]["outcomes"]["broken-resume"]
    return own["outcome"], own["detail"]


@pytest.mark.parametrize(
    "case",
    by_tier(SHARED, slow_every=16, shown_elsewhere={"duplicate-samples"}),
    ids=lambda case: " ".join([case["file"], *case.get("args", [])]),
)
@pytest.mark.slow
def test_a_commands_own_resume(work, case):
    work.copy_case(CASES / "restarts" / case["file"])
    words, options, batches = [case["file"], *case.get("args", [])], case["options"], case.get("batches", 60)
    if "ranks" in case:
        outcome = work.verify("--batches", str(batches), *options, "--", *work.ranks(case["ranks"], *words))
    else:
        second = shlex.split(options[1])[1:] if options[1:] else words
        outcome = verify_script(*words, resume_with=second if options else (), batches=batches, timeout=60)
    assert set(case["expect"]) <= outcome.fired <= {*case["expect"], *case["allow"]}, outcome.text
    assert set(case.get("decided", ())) <= set(outcome.report["checks"]) - outcome.skipped, outcome.text
    if case["expect"] and case["file"] in FIGURES:
        assert outcome.report["loaders"][0]["restart"] == FIGURES[case["file"]], outcome.text
        assert REMEDIES.get(case["file"], "") in outcome.finding("broken-resume")["remedy"]
    assert sorted(each.name for each in work.folder.iterdir()) == [".git", case["file"]]


def test_without_the_option_a_command_that_saves_is_told_of_it(work):
    work.write("train.py", LOOP.format(rows=200, saved=10**6, resumed="pass", stepped="pass", seed="epoch"))
    status, detail = resume_outcome(verify_script("train.py", batches=20))
    assert status == "undecided" and "--resume" in detail


def test_a_checkpoint_that_comes_too_late_is_undecided(work):
    status, detail = resume_outcome(rehearse(work, saved=100, batches=30))
    assert status == "undecided" and "within 30 batches" in detail and "--batches" in detail


def test_a_second_command_that_loads_nothing_is_undecided(work):
    status, detail = resume_outcome(rehearse(work, ["fresh"]))
    assert status == "undecided" and "--resume-with" in detail


def test_a_crash_at_the_restart_is_a_finding_on_its_line(work):
    finding = rehearse(work, resumed="state['optimizer']").finding("broken-resume")
    assert finding["line"] == 11 and "KeyError: 'optimizer'" in finding["evidence"][0]


@pytest.mark.parametrize(("resumed", "repeated"), [("pass", 0), ("done = 0", 40)])
@pytest.mark.exhaustive
def test_an_epoch_that_is_too_long_to_read_is_counted_by_its_sampler(work, resumed, repeated):
    outcome = rehearse(work, rows=300_000, resumed=resumed, stepped="time.sleep(0.02)", batches=20)
    assert outcome.report["loaders"][0]["restart"]["repeated"] == repeated, outcome.text
    assert resume_outcome(outcome)[0] == ("failed" if repeated else "passed")
    assert repeated or ("299,960 samples come once" in outcome.text and "next epoch has a new order" in outcome.text)


@pytest.mark.slow
def test_the_epoch_after_a_long_one_is_reached_and_its_order_compared(work):
    outcome = rehearse(work, rows=300_000, seed=0, stepped="time.sleep(0.02)", batches=20)
    assert "after the resumed epoch: the next epoch has an earlier one's order" in outcome.text, outcome.text


@pytest.mark.slow
def test_an_epoch_with_a_limit_on_its_steps_loses_nothing(work):
    outcome = rehearse(work, stepped="if done == 30: break")
    assert resume_outcome(outcome)[0] == "passed", outcome.text


@pytest.mark.slow
def test_a_loader_that_never_shuffles_may_keep_its_order(work):
    outcome = rehearse(work, seed=0)
    assert resume_outcome(outcome)[0] == "passed", outcome.text


@pytest.mark.slow
def test_weights_that_are_saved_rounded_still_name_their_step(work):
    outcome = rehearse(work, resumed="model.half().float(); done = 0")
    assert outcome.report["loaders"][0]["restart"] == {"step": 10, "repeated": 40, "missing": 0}, outcome.text


def test_a_second_command_that_is_mistyped_is_refused(work):
    with pytest.raises(Refusal, match="could not be started"):
        rehearse(work, resumed="import argparse; argparse.ArgumentParser().parse_args(['--no-such'])")


@pytest.mark.parametrize(
    "arguments",
    [["--resume", "data.py:make"], ["--resume", "--replay", "--", "true"], ["--resume-with", "'", "--", "true"]],
)
def test_what_does_not_go_with_a_rehearsal_is_refused(work, arguments):
    assert work.run("verify", *arguments).exit_code == 2


@pytest.mark.slow
def test_a_secret_of_the_second_command_stays_out_of_the_report(work):
    secret = "zebra-lantern-91"
    source = LOOP.format(rows=200, saved=10, resumed="raise ValueError(sys.argv[2])", stepped="pass", seed="epoch")
    work.write("train.py", source)
    outcome = work.verify("--resume-with", f"python train.py --hf-token {secret}", "--", "python", "train.py")
    assert outcome.fired == {"broken-resume"} and secret not in outcome.text + json.dumps(outcome.report)


@pytest.mark.slow
def test_the_fixture_rehearses_a_command(work, verify_loader):
    work.write("train.py", LOOP.format(rows=200, saved=10, resumed="done = 0", stepped="pass", seed="epoch"))
    with pytest.raises(pytest.fail.Exception, match="40 samples are trained on again"):
        verify_loader(command=[sys.executable, "train.py"], resume=True)


def test_two_loaders_that_one_line_makes_by_turns_are_resumed_each_for_itself(work):
    source = """
        import itertools, os, torch
        torch.manual_seed(0)
        labelled, unlabelled, model, step = torch.randn(80, 4), torch.randn(200, 4), torch.nn.Linear(4, 1), 0
        if os.path.exists("state.pt"):
            weights, step = torch.load("state.pt")
            model.load_state_dict(weights)
        def forever(rows):
            for epoch in itertools.count():
                yield from torch.utils.data.DataLoader(rows, 4, True, generator=torch.Generator().manual_seed(epoch))
        feeds = itertools.islice(forever(labelled), step, None), forever(unlabelled)
        for step, (first, second) in enumerate(zip(*feeds), start=step + 1):
            model(torch.cat([first, second])).sum().backward()
            if step == 30:
                torch.save((model.state_dict(), step), "state.pt")
        """
    work.write("train.py", source)
    outcome = verify_script("train.py", resume_with=("train.py",), timeout=30)
    assert sorted(each["restart"]["repeated"] for each in outcome.report["loaders"]) == [0, 120], outcome.text


@pytest.mark.slow
def test_steps_that_a_gradient_scaler_leaves_out_count_too(work):
    source = LOOP.format(rows=200, saved=10, resumed="pass", stepped="pass", seed="epoch")
    source = source.replace(
        "    step = first_epoch", "    scaler = torch.amp.GradScaler('cpu')\n    step = first_epoch"
    )
    loss = "model(rows).square().mean()"
    source = source.replace(loss, f"scaler.scale({loss} * (float('inf') if step in (0, 9, 10) else 1))")
    work.write(
        "train.py", source.replace("optimizer.step()", "scaler.step(optimizer), scaler.update(), model.zero_grad()")
    )
    outcome = verify_script("train.py", resume_with=("train.py",), timeout=30)
    assert outcome.report["loaders"][0]["restart"] == {"step": 10, "repeated": 0, "missing": 0}, outcome.text
