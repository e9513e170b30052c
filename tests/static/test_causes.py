"""One finding for one cause, and what that means for suppressions and baselines."""

import json

import pytest

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.verify.sources import Sources, on_deep_stack
from loadaudit.rules.patches.stock import torch_has
from tests.support import CASES, PATCH

SHIMS = [9, 10, 15, 16]


@pytest.fixture
def causes(work):
    work.write("pyproject.toml", "")
    work.copy_case(CASES / "causes")
    return work


def places(finding):
    return [(each["path"].removeprefix("causes/"), each["line"]) for each in (finding, *finding["related"])]


def suppress(work, name, code, *numbers):
    path = work.folder / "causes" / name
    lines = path.read_text().split("\n")
    for number in numbers:
        lines[number - 1] += f"  # loadaudit: ignore[{code}] on purpose"
    path.write_text("\n".join(lines))


def test_a_module_of_deliberate_patches_is_one_warning(causes):
    (finding,) = causes.report("check", "causes/shims.py")["findings"]
    assert places(finding) == [("shims.py", line) for line in SHIMS]
    assert finding["severity"] == "warning" and "3 more" in finding["message"]
    assert causes.report("check", "causes/shims.py")["findings"] == [finding], "the cache changed it"


@pytest.mark.parametrize(("count", "findings"), [(3, 3), (4, 1), (40, 1)])
def test_a_function_with_many_patches_is_one_finding(work, count, findings):
    work.write("a.py", PATCH + "    torch.save = fn\n" * (count - 1))
    found = work.report("check")["findings"]
    assert [each["severity"] for each in found] == ["error"] * findings
    assert sum(len(places(each)) for each in found) == count


def test_a_patch_that_is_not_deliberate_stands_apart_from_the_shims(causes):
    path = causes.folder / "causes" / "shims.py"
    path.write_text(path.read_text() + "def load_fast(skip):\n    nn.init.normal_ = skip\n")
    assert [each["severity"] for each in causes.report("check", str(path))["findings"]] == ["warning", "error"]


def test_loaders_that_share_a_lambda_are_one_finding_that_names_it(causes):
    (finding,) = causes.report("check", "--select", "LA401")["findings"]
    assert places(finding) == [("evaluate.py", 4), ("photos.py", 6), ("train.py", 4), ("train.py", 5)]


@pytest.mark.parametrize("lines", [SHIMS[:1], SHIMS, [*SHIMS, 11]], ids=["the first", "each", "an added name too"])
def test_one_suppression_covers_all_and_one_on_each_line_still_holds(causes, lines):
    suppress(causes, "shims.py", "LA101", *lines)
    report = causes.report("check", "causes/shims.py")
    assert (report["findings"], report["suppressed"]) == ([], 1)


def test_a_suppression_on_a_related_line_takes_out_only_that_line(causes):
    suppress(causes, "shims.py", "LA101", 10)
    (finding,) = causes.report("check", "causes/shims.py")["findings"]
    assert [line for _, line in places(finding)] == [9, 15, 16]


def test_a_baseline_of_release_0_2_accepts_all_that_it_accepted(causes):
    """The baseline is `check --format json causes` of release 0.2.0, which has a finding for each place."""
    baseline = CASES / "reports" / "baseline-0.2-of-causes.json"
    assert len(json.loads(baseline.read_text())["findings"]) == 8
    report = causes.report("check", "--baseline", str(baseline))
    assert report["findings"] == [] and len(report["baselined"]) == 2
    assert [each["source"].strip() for each in report["stale"]] == ["torch.Tensor.to_accelerator = shim.move"]
    assert causes.found("--baseline", str(baseline), "causes/train.py") == []


def test_a_saved_report_has_nothing_new_against_one_of_release_0_2(causes):
    old = str(CASES / "reports" / "baseline-0.2-of-causes.json")
    causes.run("check", "--output", "new.json")
    assert causes.report("report", "new.json", "--baseline", old)["findings"] == []
    comparison = causes.report("report", "new.json", "--compare", old)["comparison"]
    assert comparison["new"] == []
    assert [each["source"].strip() for each in comparison["mended"]] == ["torch.Tensor.to_accelerator = shim.move"]


def test_the_terminal_lists_only_the_first_places_of_a_cause(work):
    work.write("shims.py", "import torch\n" + "torch.load = print\n" * 20)
    text = work.run("check").stdout
    assert text.count("  see ") == 8 and "and 11 more" in text


def test_a_new_baseline_holds_for_each_file_alone_and_for_no_other_cause(causes):
    causes.run("check", "--output", "baseline.json")
    for name in ("train", "evaluate", "shims"):
        assert causes.found("--baseline", "baseline.json", f"causes/{name}.py") == []
    path = causes.folder / "causes" / "train.py"
    path.write_text(path.read_text() + "other = DataLoader([], num_workers=2, collate_fn=lambda rows: rows)\n")
    assert causes.found("--baseline", "baseline.json") == [("causes/train.py", 6, "LA401")]


def test_verify_starts_from_the_same_finding_as_check(causes):
    path = str(causes.folder / "causes" / "shims.py")
    (linted,) = on_deep_stack(lambda: Sources(SettingsFinder(), {path}, set()).findings_in(path))
    (finding,) = causes.report("check", path)["findings"]
    assert linted.finding.fingerprint == finding["fingerprint"]
    assert [each.start[0] for each in (linted.diagnostic, *linted.others)] == SHIMS


@pytest.mark.parametrize(
    ("flag", "severity"),
    [
        ("global done\n    if done: return\n    done = True", "warning"),
        ("if getattr(torch, '_ours', False): return\n    setattr(torch, '_ours', True)", "warning"),
        ("if 'load' in DONE: return\n    DONE.add('load')", "warning"),
        ("if fn is None: return", "error"),
    ],
)
def test_the_once_only_flag_may_be_in_a_caller(work, flag, severity):
    work.write(
        "a.py", f"{PATCH}DONE = set()\ndef both(fn):\n    install(fn)\ndef start(fn):\n    {flag}\n    both(fn)\n"
    )
    assert [each["severity"] for each in work.report("check")["findings"]] == [severity]


def test_only_what_is_known_to_exist_is_said_to_be_replaced(work):
    work.write("a.py", PATCH + "    torch._inductor.lowering.ours = fn\n    torch.ours = fn\n")
    messages = [each["message"].partition(" and never")[0] for each in work.report("check")["findings"]]
    assert messages == ["`torch.load` is replaced", "`torch._inductor.lowering.ours` is set"]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("torch.nn.functional.linear", True),
        ("torch.nn.Linear.forward", True),
        ("torch.utils.data.DataLoader.__iter__", True),
        ("torch.utils.checkpoint", True),
        ("torch.nn.Linear.summary", False),
        ("torch.Tensor.?", None),
        ("torch.fx.Graph.lint", None),
    ],
)
def test_the_table_of_torchs_names(name, answer):
    assert torch_has(name) is answer
