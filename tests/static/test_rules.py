import ast
import importlib.util
import random
from pathlib import Path

import pytest

from loadaudit.auditor.catalogue import manual
from loadaudit.auditor.catalogue.entries import entries
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.rules.lint import lint
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.registry import RULES
from loadaudit.rules.syntax.limits import on_deep_stack
from tests.static import refactorings
from tests.support import CASES, PATCH, ROOT

FOLDERS = ("static", "indirect", "research", "variants")
STATIC = sorted(path for name in FOLDERS for path in (CASES / name).iterdir() if path.name != "__pycache__")


def expected(markers):
    return sorted((*place, marker["code"]) for place, marker in markers.items() if marker["code"])


@pytest.mark.parametrize("case", STATIC, ids=lambda path: path.stem)
def test_finds_exactly_the_marked_lines(work, case):
    markers = work.copy_case(case)
    assert sorted(work.found(case.name)) == expected(markers)


def test_a_file_alone_has_the_findings_that_it_has_in_its_tree(work):
    markers = work.copy_case(CASES / "static" / "across_files")
    for path in {path for path, _ in markers}:
        assert work.found("--no-cache", path) == [row for row in expected(markers) if row[0] == path]


def gated_and_not(paths):
    project = Project()
    return on_deep_stack(
        lambda: [
            [each for path in paths for each in lint(project, str(path), Options(), gated)] for gated in (True, False)
        ]
    )


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_gate_hides_nothing_in_the_cases(work, folder):
    work.copy_case(CASES / folder)
    gated, ungated = gated_and_not(sorted(work.folder.rglob("*.py")))
    assert gated == ungated != []


@pytest.mark.slow
def test_the_gate_hides_nothing_in_a_real_package():
    package = Path(importlib.util.find_spec("torch").origin).parent / "utils" / "data"
    gated, ungated = gated_and_not(sorted(package.rglob("*.py")))
    assert gated == ungated != []


def findings_by_origin(work, folder, modules):
    """Each finding's code, with the line of the case that its statement came from."""
    work.write(f"{folder}/.git/HEAD", "")
    texts = {path: refactorings.written(tree) for path, tree in modules.items()}
    for path, text in texts.items():
        work.write(f"{folder}/{path}", text.encode())
    found = [(path.removeprefix(f"{folder}/"), line, code) for path, line, code in work.found("--no-cache", folder)]
    return sorted((code, refactorings.original_line(modules[path], texts[path], line)) for path, line, code in found)


@pytest.mark.parametrize("case", STATIC, ids=lambda path: path.stem)
def test_refactoring_changes_no_finding(work, case):
    def parsed():
        if case.is_file():
            return {"library/__init__.py": ast.parse(""), "library/module.py": ast.parse(case.read_text())}
        return {
            path.relative_to(case.parent).as_posix(): ast.parse(path.read_text()) for path in sorted(case.rglob("*.py"))
        }

    before, dice = findings_by_origin(work, "plain", parsed()), random.Random(case.name)
    shuffled = dice.sample(refactorings.ALL, len(refactorings.ALL))
    for number, chosen in enumerate([shuffled[:3], shuffled[3:6], shuffled[6:]]):
        modules = parsed()
        for refactor in chosen:
            refactor(modules, dice)
        assert findings_by_origin(work, f"try{number}", modules) == before, [each.__name__ for each in chosen]


@pytest.mark.parametrize("indent", ["\t", "  ", "        "])
def test_formatting_changes_no_finding(work, indent):
    markers = work.copy_case(CASES / "static" / "shapes_of_streams.py")
    path = work.folder / "shapes_of_streams.py"
    path.write_bytes(path.read_text().replace("    ", indent).replace("\n", "  # why\r\n").encode())
    assert sorted(work.found()) == expected(markers)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rules_example_is_flagged_and_its_remedy_is_not(work, rule):
    examples = manual.examples(entries()[rule.code])
    work.write("library/__init__.py", "")
    work.write("library/module.py", examples["Example"])
    assert {code for _, _, code in work.found()} == {rule.code}
    work.write("library/module.py", examples["Instead"])
    assert work.found() == []


def test_every_rule_is_tied_to_a_check_and_registered():
    assert {rule.confirmed_by for rule in RULES} <= {check.name for check in CHECKS}
    files = {path.stem for path in (ROOT / "rules").glob("la[0-9]*.py")}
    assert files == {f"{rule.code.lower()}_{rule.name.replace('-', '_')}" for rule in RULES}


def test_the_rules_page_is_current():
    assert (ROOT / "docs" / "rules.md").read_text() == manual.page(), "run `make docs`"


def test_the_rule_command_lists_and_explains(work):
    assert all(code in work.run("rule").stdout for code in entries())
    assert "Instead:" in work.run("rule", "LA301").stdout
    assert "LA905" in work.run("rule", "stream-leak").stdout
    assert work.run("rule", "LA777").exit_code == 2


def test_an_undo_function_in_another_file_counts(work):
    work.write("patching.py", "import torch\nSTOCK = torch.load\ndef start(fn):\n    torch.load = fn\n")
    assert work.found() == [("patching.py", 4, "LA101")]
    work.write("undoing.py", "import patching, torch\ndef stop():\n    torch.load = patching.STOCK\n")
    assert work.found() == []


def test_a_container_filled_from_itself_is_no_trap(work):
    moves = "".join(f"        self.stack[{n}] = self.stack[{n + 1}][0]\n" for n in range(30))
    work.write("machine.py", f"class Machine:\n    def run(self):\n{moves}        self.stack.pop()\n")
    assert work.found() == []


def test_options_merged_into_themselves_are_no_trap(work):
    merges = "    options = dict(options, **options) if rows else {**options, **options}\n" * 40
    call = "DataLoader(rows, collate_fn=lambda b: b, num_workers=2, **options)"
    work.write(
        "a.py", f"from torch.utils.data import DataLoader\ndef build(rows):\n    options = {{}}\n{merges}    {call}\n"
    )
    assert work.found() == [("a.py", 44, "LA401")]


def test_a_folder_without_init_inside_a_package_sees_the_package(work):
    work.write("library/__init__.py", "")
    work.write("library/errors.py", "class Odd(KeyError): pass\n")
    work.write("library/tools/a.py", "from library.errors import Odd\nOdd()\n")
    assert work.found() == [("library/tools/a.py", 2, "LA201")]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (PATCH, "error"),
        ("import torch\ntorch.load = print\n", "warning"),
        (PATCH + "install(print)\n", "warning"),
        (PATCH + "def train():\n    install(print)\n", "error"),
        (PATCH.replace("    torch", "    global done\n    if done: return\n    done = True\n    torch"), "warning"),
    ],
)
def test_a_patch_that_is_meant_to_stay_is_a_warning_that_shows_the_suppression(work, text, severity):
    work.write("a.py", text)
    (finding,) = work.report("check")["findings"]
    assert finding["severity"] == severity
    assert ("loadaudit: ignore[LA101]" in finding["remedy"]) == (severity == "warning")


def test_a_builtin_is_itself_above_the_line_that_rebinds_it(work):
    work.write("a.py", "TimeoutError = TimeoutError\ndef wait():\n    TimeoutError()\n")
    assert work.found() == [("a.py", 3, "LA201")]


def test_a_kept_handle_is_one_finding_and_none_where_workers_get_a_pickle_without_it(work):
    work.write(
        "data.py",
        """
        import zipfile, torch
        class Archive(torch.utils.data.Dataset):
            def __init__(self, path):
                self.path, self.archive = path, None
                self.names = self.opened().namelist()
                self.first = self.opened().read(self.names[0])
            def opened(self):
                if self.archive is None:
                    self.archive = zipfile.ZipFile(self.path)
                return self.archive
            def __getstate__(self):
                return dict(vars(self), archive=None)
            def __getitem__(self, index):
                return self.opened().read(self.names[index])
        """,
    )
    assert work.found() == [("data.py", 5, "LA303")]
    work.write("train.py", "import torch\ndef main():\n    torch.multiprocessing.set_start_method('spawn')\n")
    assert work.found() == []
