"""Baselines, merging and comparing."""

import json

import pytest

from loadaudit.auditor.report.model import Report
from tests.reports.samples import finding, loader, node, save
from tests.support import CASES, HELD, PATCH


def test_a_baseline_survives_moves_and_reformatting_and_fails_only_on_what_is_new(work, monkeypatch):
    work.write("src/a.py", PATCH + "    setattr(torch, 'save', fn)\n")
    work.run("check", "--output", "base.json")
    moved = (
        "# a header\nimport torch\n\n\ndef install(\n\tfn,\n):\n\ttorch.load=fn\n\tsetattr(\n\t\ttorch,\n"
        '\t\t"save",  # why\n\t\tfn,\n\t)\n'
    )
    work.write("src/a.py", moved)
    monkeypatch.chdir("src")
    assert work.run("check", "--baseline", "../base.json").exit_code == 0
    work.write("src/a.py", moved + "\ttorch.load = fn\n")
    assert work.found("--baseline", "../base.json") == [("a.py", 14, "LA101")]


def test_stale_entries_are_reported_only_for_what_was_checked(work):
    work.write("a.py", PATCH)
    work.write("b.py", HELD)
    work.run("check", "--output", "base.json")
    assert work.report("check", "--baseline", "base.json", "a.py")["stale"] == []
    assert work.report("check", "--baseline", "base.json", "--select", "LA101")["stale"] == []
    work.write("b.py", "")
    result = work.run("check", "--baseline", "base.json")
    assert result.exit_code == 0 and "STALE           LA301 b.py:2" in result.stdout


def test_a_report_made_with_a_baseline_is_itself_a_whole_baseline(work):
    work.write("a.py", PATCH)
    work.write("pyproject.toml", '[tool.loadaudit]\nbaseline = "base.json"\n')
    work.run("check", "--output", "base.json")
    work.write("b.py", HELD)
    assert work.run("check", "--output", "base.json").exit_code == 1
    assert len(work.report("check")["baselined"]) == 2


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"schema_version": 2, "findings": []}', "upgrade"),
        ('{"schema_version": 1, "findings": [', "damaged"),
        ('{"schema_version": 1, "findings": [{"code": "LA101"}]}', "missing required field `name`"),
        ('{"schema_version": 1, "findings": {}}', "Expected `array`"),
        ('{"schema_version": 1}', "no findings"),
        ("[]", "no schema_version"),
    ],
)
def test_a_newer_or_damaged_report_gets_a_clear_error(work, content, said):
    work.write("run.json", content)
    for arguments in (["report", "run.json"], ["check", "--baseline", "run.json"]):
        result = work.run(*arguments)
        assert result.exit_code == 2 and said in result.stderr and "run.json" in result.stderr


def without_later_fields(now, stored):
    if isinstance(stored, dict):
        return {name: without_later_fields(now[name], value) for name, value in stored.items()}
    if isinstance(stored, list):
        return [without_later_fields(*pair) for pair in zip(now, stored, strict=True)]
    return now


@pytest.mark.parametrize("name", ["version-1.json", "release-0.2-node0.json"])
def test_a_version_1_report_opens_whole(work, name):
    saved = CASES / "reports" / name
    stored = json.loads(saved.read_text())
    assert without_later_fields(work.report("report", str(saved)), stored) == stored


def test_the_nodes_of_release_0_2_still_merge_into_one_account(work):
    merged = work.report("report", *(str(CASES / "reports" / f"release-0.2-node{rank}.json") for rank in (0, 1)))
    account = merged["loaders"][0]["account"]
    assert (account["delivered"], account["distinct"], account["missing"]) == (400, 301, 99)
    assert [each["batches"] for each in account["readers"]] == [50, 50]
    assert {"duplicate-samples", "uneven-ranks"}.isdisjoint(each["check"] for each in merged["not_checked"])


def test_merging_keeps_each_finding_once_with_its_strongest_verdict(work):
    static = Report(command="check", findings=[finding("a"), finding("b")], files_checked=1)
    first = Report(findings=[finding("a", verdict="not-reached"), finding("b", verdict="ran-clean")])
    second = Report(findings=[finding("a", verdict="confirmed", evidence=["1, 2, 3"])])
    names = [save(work, f"{number}.json", report) for number, report in enumerate((static, first, second))]
    merged = work.report("report", *names)["findings"]
    assert [(each["verdict"], each["evidence"]) for each in merged] == [("confirmed", ["1, 2, 3"]), ("ran-clean", [])]
    assert [work.run("report", *some).exit_code for some in (names[1:2], names[:2])] == [0, 1]


@pytest.mark.parametrize("sharded", [True, False])
def test_merging_nodes_finds_the_straggler_and_ranks_that_read_the_same(work, sharded):
    reports = [node(rank, [f"{number}-{rank * sharded}" for number in range(20)], 1 + 30 * rank) for rank in (0, 1)]
    merged = work.report("report", *(save(work, f"{number}.json", each) for number, each in enumerate(reports)))
    (whole,) = merged["loaders"]
    assert (len(whole["ranks"]), whole["straggler"], merged["not_checked"]) == (2, 1, [])
    assert [each["check"] for each in merged["findings"]] == ([] if sharded else ["duplicate-samples"])


def test_compare_shows_what_is_new_and_mended(work):
    unseen = finding("d", verdict="observed", check="thread-leak")
    old = save(work, "old.json", Report(findings=[finding("a"), finding("b"), unseen], files_checked=1))
    new = save(work, "new.json", Report(findings=[finding("b"), finding("c")], files_checked=1))
    compared = work.report("report", new, "--compare", old)["comparison"]
    assert [[each["fingerprint"] for each in compared[kind]] for kind in ("new", "mended", "unjudged")] == [
        ["c"],
        ["a"],
        ["d"],
    ]


@pytest.mark.parametrize(("new_ms", "requested", "code"), [(60, True, 1), (60, False, 0), (43, True, 0), (20, True, 0)])
def test_timing_fails_only_on_request_and_beyond_its_interval(work, new_ms, requested, code):
    old = save(work, "old.json", Report(loaders=[loader(40.0)]))
    new = save(work, "new.json", Report(loaders=[loader(float(new_ms), name="train.py:12")]))
    result = work.run("report", new, "--compare", old, *(["--fail-on", "slower"] * requested))
    assert result.exit_code == code and f"40.0 ms to {new_ms}.0 ms" in result.stdout


def test_data_bound_fails_only_when_named(work):
    note = finding(code="LA917", name="data-bound", severity="note", verdict="observed")
    name = save(work, "run.json", Report(findings=[note]))
    assert [work.run("report", name, *more).exit_code for more in ([], ["--fail-on", "data-bound"])] == [0, 1]
