"""Faulty loaders, their healthy twins, and unmodified scripts."""

import json
import re

import pytest

from loadaudit.rules.registry import RULES
from tests.support import CASES
from tests.tiers import by_tier
from tests.verify.forked import verify_factory, verify_script

CHECKPOINT = b"weights that took a week to train"


def cases_in(*folders):
    return [
        {**case, "folder": folder}
        for folder in folders
        for case in json.loads((CASES / folder / "cases.json").read_text())
    ]


EVERY = cases_in("runtime", "reported", "samples", "ledger", "command", "training", "contents")
FACTORIES, COMMANDS = ([case for case in EVERY if ("target" in case) is is_factory] for is_factory in (True, False))
SHOWN_BY_FACTORIES = {name for case in FACTORIES for name in case.get("expect", ())} - {"duplicate-samples"}
OF_EVALUATION = {"split-mismatch", "random-evaluation", "inexact-evaluation"}
CORE = {"duplicate-samples", "swallowed-exception", "crash"}


def checks_at_stake(case):
    """For a healthy case: those that its faulty twin fails, and those that it names."""
    twins = [each for each in EVERY if (each["folder"], each["file"]) == (case["folder"], case["file"])]
    named = {check for each in twins for check in (*each.get("expect", ()), *each.get("notes", ()))}
    return {*case.get("decided", ()), *(named or CORE)} - {"data-bound"}


def assert_was_checked(case, outcome):
    """Silence proves nothing unless the check ran. A case says where it cannot."""
    first, *others = (loader["outcomes"] for loader in outcome.report["loaders"])
    held_out = [own for own in others if any(own[check]["outcome"] != "not-applicable" for check in OF_EVALUATION)]
    outcomes = first | {check: own[check] for own in held_out[:1] for check in OF_EVALUATION}
    found = {check: outcomes[check]["outcome"] for check in checks_at_stake(case) - set(case.get("allow", ()))}
    assert found == {check: case.get("outcomes", {}).get(check, "passed") for check in found}, outcome.text


def assert_fires_as_expected(case, outcome):
    expected, noted = set(case.get("expect", ())), {each["check"] for each in outcome.measured}
    assert expected | set(case.get("notes", ())) <= noted, outcome.text
    assert outcome.fired <= expected | set(case.get("allow", ())), outcome.text
    assert noted.isdisjoint(case.get("quiet", ())), outcome.text
    assert outcome.code == any(each["severity"] != "note" for each in outcome.measured), outcome.text
    if not expected and not case.get("notes"):
        assert_was_checked(case, outcome)
    for name, wanted in case.get("account", {}).items():
        low, high = wanted if isinstance(wanted, list) else (wanted, wanted)
        assert low <= outcome.report["loaders"][0]["account"][name] <= high, outcome.text
    assert all(re.search(pattern, json.dumps(outcome.report)) for pattern in case.get("says", ())), outcome.text
    assert not any(re.search(pattern, json.dumps(outcome.report)) for pattern in case.get("lacks", ())), outcome.text
    assert "step" not in case or outcome.report["loaders"][0]["timing"]["speedup"], outcome.text


@pytest.mark.parametrize(
    "case", by_tier(FACTORIES, slow_every=32), ids=lambda case: f"{case['file'][:-3]}-{case['target']}"
)
def test_factory(work, case):
    work.copy_case(CASES / case["folder"] / case["file"])
    if case.get("package"):
        work.write("__init__.py", "")
    outcome = verify_factory(
        f"{case['file']}:{case['target']}",
        step=f"{case['file']}:{case['step']}" if "step" in case else "",
        batches=case.get("batches", 40 if "step" in case else 200),
        scans="--scan" in case.get("options", ()),
        timeout=2 if "hang" in case.get("expect", ()) else 30,
        ranks=case.get("ranks", 0),
    )
    assert_fires_as_expected(case, outcome)
    blamed = [each for each in outcome.measured if each["check"] in (*case.get("expect", ()), *case.get("notes", ()))]
    assert all(each["evidence"] and each["remedy"] for each in blamed)
    if "culprit_line" in case:
        named = [place["line"] for each in blamed for place in (each, *each["related"])]
        assert case["culprit_line"] in named, outcome.text
    if "confirms" in case:
        assert case["confirms"] in [each["code"] for each in outcome.measured if each["verdict"] == "confirmed"]
    assert not work.processes()


@pytest.mark.parametrize("target", ["spawned", "served"])
@pytest.mark.exhaustive
def test_the_probes_reach_workers_that_are_not_forked(work, target):
    work.copy_case(CASES / "runtime" / "workers_by_start_method.py")
    outcome = work.verify(f"workers_by_start_method.py:{target}")
    assert outcome.fired == {"stream-leak", "unraised-exception", "swallowed-exception"}, outcome.text
    assert "in workers" in outcome.finding("swallowed-exception")["evidence"][0]
    assert not list(work.temporary.glob("[!t]*")), "temporary files were left"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("hf_streaming", "swallowed-exception"),
        pytest.param("hdf5_volumes", "stream-leak", marks=pytest.mark.exhaustive),
        pytest.param("jpeg_folder", "stream-leak", marks=pytest.mark.exhaustive),
    ],
)
def test_loaders_on_real_libraries(work, name, check):
    markers = work.copy_case(CASES / "frameworks" / f"{name}.py")
    assert verify_factory(f"{name}.py:healthy").measured == []
    finding = verify_factory(f"{name}.py:faulty").finding(check)
    assert [(finding["path"], finding["line"])] == list(markers)


def test_some_case_confirms_each_rule():
    assert {case["confirms"] for case in FACTORIES if "confirms" in case} == {rule.code for rule in RULES}


@pytest.mark.parametrize(
    "case", by_tier(COMMANDS, 32, SHOWN_BY_FACTORIES), ids=lambda case: " ".join([case["file"], *case.get("args", [])])
)
@pytest.mark.slow
def test_command(work, case):
    markers = work.copy_case(CASES / case["folder"] / case["file"])
    marked = {
        kind: {place for place, marker in markers.items() if marker[1] == kind} for kind in ("hot", "trains", "ok")
    }
    checkpoint, batches = work.write("checkpoints/last.pt", CHECKPOINT), case.get("batches", 40)
    words = case["file"], *case.get("args", [])
    if "ranks" in case:
        outcome = work.verify(
            *case.get("options", ["--replay"]),
            "--batches",
            str(batches),
            "--timeout",
            "12",
            "--",
            *work.ranks(2, *words),
        )
    else:
        outcome = verify_script(*words, replay="options" not in case, batches=batches, timeout=case.get("timeout", 6))
    assert_fires_as_expected(case, outcome)
    loader = outcome.report["loaders"][0]
    assert marked["hot"] <= {(each["path"], each["line"]) for each in loader["hot_lines"][:1]}, outcome.text
    assert marked["trains"] <= {(loader["path"], loader["line"])}, outcome.text
    assert marked["ok"].isdisjoint((each["path"], each["line"]) for each in outcome.measured), outcome.text
    assert case.get("timing") in (None, loader["timing"]["verdict"]), outcome.text
    assert not re.search(case.get("advice_lacks", "(?!)"), loader["next_step"])
    assert [rank["batches"] for rank in loader["ranks"]] == [batches] * case.get("ranks", 0)
    assert checkpoint.read_bytes() == CHECKPOINT and not list(checkpoint.parent.glob("tainted*"))
