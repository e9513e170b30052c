"""Faulty loaders, their healthy twins, and unmodified scripts, each through the real command."""

import importlib.util
import json

import pytest

from loadaudit.rules.registry import RULES
from tests.support import CASES

FACTORIES = json.loads((CASES / "runtime" / "cases.json").read_text())
COMMANDS = json.loads((CASES / "command" / "cases.json").read_text())
CHECKPOINT = b"weights that took a week to train"
NAME_ONE_LINE = {
    "patch-leak", "global-state", "unraised-exception", "swallowed-exception", "stream-leak", "thread-leak",
    "process-leak", "shared-handle", "worker-info-race", "hang", "crash",
}  # fmt: skip


def assert_fires_as_expected(case, outcome):
    expected = set(case.get("expect", ()))
    assert expected <= outcome.fired <= expected | set(case.get("allow", ())), outcome.text
    assert not any("probe" in each["reason"] for each in outcome.report["not_checked"]), outcome.text


@pytest.mark.parametrize("case", FACTORIES, ids=lambda case: f"{case['file'][:-3]}-{case['target']}")
def test_factory(work, case):
    work.copy_case(CASES / "runtime" / case["file"])
    if case.get("package"):
        work.write("__init__.py", "")
    options = ["--step", f"{case['file']}:{case['step']}", "--batches", "50"] if "step" in case else []
    outcome = work.verify(
        "--timeout", "5" if "hang" in case.get("expect", ()) else "60", *options, f"{case['file']}:{case['target']}"
    )
    assert_fires_as_expected(case, outcome)
    for check in NAME_ONE_LINE.intersection(case.get("expect", ())):
        finding = outcome.finding(check)
        assert case["culprit_line"] in [each["line"] for each in (finding, *finding["related"])], outcome.text
        assert finding["evidence"] and finding["remedy"]
    if "confirms" in case:
        assert case["confirms"] in [each["code"] for each in outcome.measured if each["verdict"] == "confirmed"]
    assert outcome.code == any(each["severity"] != "note" for each in outcome.measured)
    assert not list(work.temporary.glob("[!t]*")), "temporary files were left"


@pytest.mark.parametrize("target", ["spawned", "served"])
def test_the_probes_reach_workers_that_are_not_forked(work, target):
    work.copy_case(CASES / "runtime" / "workers_by_start_method.py")
    outcome = work.verify(f"workers_by_start_method.py:{target}")
    assert outcome.fired == {"stream-leak", "unraised-exception", "swallowed-exception"}, outcome.text
    assert "in workers" in outcome.finding("swallowed-exception")["evidence"][0]


@pytest.mark.parametrize(
    ("name", "library", "check"),
    [
        ("hf_streaming", "datasets", "swallowed-exception"),
        ("hdf5_volumes", "h5py", "stream-leak"),
        ("jpeg_folder", "PIL", "stream-leak"),
    ],
)
def test_loaders_on_real_libraries(work, name, library, check):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    markers = work.copy_case(CASES / "frameworks" / f"{name}.py")
    assert work.verify(f"{name}.py:healthy").measured == []
    finding = work.verify(f"{name}.py:faulty").finding(check)
    assert [(finding["path"], finding["line"])] == list(markers)


def test_some_case_confirms_each_rule():
    assert {case["confirms"] for case in FACTORIES if "confirms" in case} == {rule.code for rule in RULES}


@pytest.mark.parametrize("case", COMMANDS, ids=lambda case: " ".join([case["file"], *case.get("args", [])]))
def test_command(work, case):
    markers = work.copy_case(CASES / "command" / case["file"])
    checkpoint = work.write("checkpoints/last.pt", CHECKPOINT)
    launcher = (
        ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
        if "ranks" in case
        else ["python"]
    )
    outcome = work.verify("--replay", "--batches", "60", "--", *launcher, case["file"], *case.get("args", []))
    assert_fires_as_expected(case, outcome)
    (loader,) = outcome.report["loaders"]
    for place in (place for place, marker in markers.items() if marker[1] == "hot"):
        assert (loader["hot_lines"][0]["path"], loader["hot_lines"][0]["line"]) == place
    assert [rank["batches"] for rank in loader["ranks"]] == [60] * case.get("ranks", 0)
    assert checkpoint.read_bytes() == CHECKPOINT
    assert not list(checkpoint.parent.glob("tainted*"))
