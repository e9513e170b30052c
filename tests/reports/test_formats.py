import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from loadaudit.auditor.report.formats import FORMATS
from loadaudit.auditor.report.model import Report
from tests.reports import samples
from tests.support import HELD, PATCH


def rendered(work, report, name):
    return work.run("report", samples.save(work, "run.json", report), "--format", name).stdout


@pytest.mark.parametrize("name", FORMATS)
def test_users_text_stays_text(work, name):
    text = rendered(work, samples.hostile(), name)
    assert not re.search("[\x00-\x08\x1b\u202e]", text) and "##[" not in text
    commands = [line for line in text.split("\n") if line.lstrip().startswith("::")]
    assert len(commands) == (3 if name == "github" else 0)
    if name in ("html", "junit"):
        assert "<script" not in text and "<img" not in text and "&lt;script&gt;" in text
    if name == "markdown":
        prose = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", text, flags=re.DOTALL)
        assert not re.search(r"[<\[@]|://", prose), prose


def test_json_gives_the_text_back_whole(work):
    assert json.loads(rendered(work, samples.hostile(), "json"))["output"] == samples.HOSTILE


@pytest.mark.parametrize("name", FORMATS)
def test_check_and_report_render_the_same(work, name):
    work.write("a.py", PATCH + HELD)
    assert "LA101" in work.run("check", "--output", "run.json").stdout
    assert work.run("report", "run.json", "--format", name).stdout == work.run("check", "--format", name).stdout


def test_a_file_name_that_is_not_utf8(work):
    work.write(os.fsdecode(b"caf\xe9.py"), PATCH)
    assert [work.run("check", "--format", name).exit_code for name in FORMATS] == [1] * len(FORMATS)


def test_sarif_has_what_github_needs(work, monkeypatch):
    work.write("src/é x.py", PATCH)
    monkeypatch.chdir("src")
    (run,) = json.loads(work.run("check", "--format", "sarif").stdout)["runs"]
    (result,) = run["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/%C3%A9%20x.py"},
        "region": {"startLine": 4, "startColumn": 5, "endLine": 4, "endColumn": 15},
    }
    rules = run["tool"]["driver"]["rules"]
    assert rules[result["ruleIndex"]]["id"] == result["ruleId"] and run["columnKind"] == "unicodeCodePoints"
    assert all(rule["help"]["text"] and 0 < len(rule["fullDescription"]["text"]) <= 1024 for rule in rules)


@pytest.mark.parametrize("report", [samples.hostile(), Report()], ids=["faulty", "empty"])
def test_sarif_follows_the_schema(work, report):
    schema = os.environ.get("SARIF_SCHEMA") or pytest.skip("SARIF_SCHEMA does not name the OASIS schema")
    text = rendered(work, report, "sarif")
    jsonschema.Draft4Validator(json.loads(Path(schema).read_bytes())).validate(json.loads(text))
    assert not report.findings or "{{0}}" in text


def test_github_annotations(work):
    report = Report(findings=[samples.finding(path="a,b:c.py", end_line=31, end_column=9, evidence=["50%"])])
    assert rendered(work, report, "github").split("\n")[0] == (
        "::warning title=LA301 "
        "generator-holds-stream,file=a%2Cb%3Ac.py,line=31,endLine=31,col=5,endColumn=9::stays open%0A50%25"
    )


def test_gitlab_code_quality(work):
    work.write("a.py", PATCH + "    torch.load = fn\n")
    first, second = json.loads(work.run("check", "--format", "gitlab").stdout)
    assert (first["severity"], first["location"]) == ("critical", {"path": "a.py", "lines": {"begin": 4}})
    assert first["fingerprint"] != second["fingerprint"]


def test_junit_is_never_empty_and_repeats_no_name(work):
    assert ElementTree.fromstring(rendered(work, Report(), "junit")).get("tests") == "1"
    root = ElementTree.fromstring(
        rendered(work, Report(findings=[samples.finding("a"), samples.finding("b")]), "junit")
    )
    assert root.get("failures") == "2" and len({case.get("name") for case in root.iter("testcase")}) == 3


def test_markdown_fits_a_pull_request_comment(work):
    text = rendered(work, Report(findings=[samples.finding(str(number)) for number in range(3000)]), "markdown")
    assert len(text) < 65_536 and "more findings did not fit" in text


def test_a_failed_write_leaves_the_old_report(work, monkeypatch):
    old = work.write("out/run.json", "old")

    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    result = work.run("check", "--output", "out/run.json")
    assert result.exit_code == 2 and "No space" in result.stderr
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]
