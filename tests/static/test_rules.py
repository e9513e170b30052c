import ast
import random

import pytest

from loadaudit.auditor.config import manual
from loadaudit.auditor.config.catalogue import entries
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.rules.analysis.limits import on_deep_stack
from loadaudit.rules.analysis.project import Options, Project
from loadaudit.rules.lint import lint
from loadaudit.rules.registry import RULES
from tests.static import disguises
from tests.support import CASES, ROOT

STATIC = sorted(path for path in (CASES / "static").iterdir() if path.name != "__pycache__")
SINGLE_FILES = [path for path in STATIC if path.is_file()]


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


@pytest.mark.parametrize("folder", ["static", "runtime", "command"])
def test_the_gate_hides_nothing(folder):
    def run(path, gated):
        project = Project()
        project.begin(Options())
        return on_deep_stack(lambda: lint(project, str(path), gated))

    for path in (CASES / folder).rglob("*.py"):
        assert run(path, gated=True) == run(path, gated=False), path


@pytest.mark.parametrize("case", SINGLE_FILES, ids=lambda path: path.stem)
def test_renaming_aliasing_reformatting_and_nesting_change_nothing(work, case):
    work.write("plain/module.py", case.read_text())
    codes = [code for _, _, code in work.found("plain")]
    dice = random.Random(case.name)
    for attempt in range(3):
        tree = ast.parse(case.read_text())
        for disguise in dice.sample(disguises.ALL, k=attempt + 1):
            tree = disguise(tree, dice)
        text = disguises.reformatted(ast.unparse(ast.fix_missing_locations(tree)), dice)
        work.write(f"try{attempt}/.git/HEAD", "")
        work.write(f"try{attempt}/module.py", text.encode())
        assert [code for _, _, code in work.found(f"try{attempt}")] == codes, text


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rules_example_is_flagged_and_its_mend_is_not(work, rule):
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
