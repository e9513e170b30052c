"""`check` always ends, and its work grows with the file. All is counted in steps, and nothing is timed."""

import random

import pytest

from loadaudit.rules.lint import lint
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.syntax import budget
from loadaudit.rules.syntax.limits import on_deep_stack
from tests.support import HELD, PATCH

LOADING = "import torch\nfrom torch.utils.data import DataLoader, Dataset\n"
# Each is a head, and a part that has one finding and is repeated.
CROWDS = {
    "patches in functions": (LOADING, "def f{n}(fn):\n    torch.load = fn\n"),
    "patches in a module": (LOADING, "torch.load = lambda: {n}\n"),
    "patches in one function": (LOADING + "def f(fn):\n", "    torch.load = fn\n"),
    "restores": (LOADING, "def f{n}(fn):\n    old = torch.load\n    torch.load = fn\n    fn()\n    torch.load = old\n"),
    "errors in one function": ("def f(x):\n", "    if x == {n}:\n        ValueError(x)\n"),
    "streams": ("", "def f{n}(path):\n    yield from open(path)\n"),
    "lambdas": (LOADING, "loader{n} = DataLoader([], num_workers=2, collate_fn=lambda rows: rows)\n"),
    "handles": (
        LOADING,
        "class D{n}(Dataset):\n    def __init__(self, path):\n        self.file = open(path)\n"
        "    def __getitem__(self, index):\n        return self.file.read(index)\n",
    ),
}


def linted(path, project=None):
    """The codes that are found, and the steps that it took."""
    found = on_deep_stack(lambda: lint(project or Project(), str(path), Options()))
    return [each.code for each in found], budget.BUDGET.spent


def layers_of_settings(dice):
    """Functions that hand their options down, each called from many places, with a handler at the bottom."""
    lines = ["import logging, os"]
    for layer in range(dice.randint(3, 5)):
        lines.append(f"def layer{layer}(row, options, level={dice.randint(0, 3)}, strict=False):")
        for number in range(dice.randint(8, 16)):
            left, right = dice.sample(["level", "options.level", f"options.part{number}.level", "int(strict)"], 2)
            test = f"{left} {dice.choice(['==', '>', '<=', 'is not'])} {right}"
            options = dice.choice(["options", f"options.part{number}", f"options['part{number}']"])
            level = dice.choice([str(number), "level", test, f"os.getenv('LEVEL{number}', {number})"])
            if layer:
                lines.append(f"    layer{layer - 1}(row, {options}, {level}, strict={test})")
            else:
                lines.append(f"    if {test} and strict:\n        logging.info('%s', row)")
    lines.append(
        "def rows(source, options, level, strict):\n    for row in source:\n"
        "        try:\n            yield row.read()\n"
        f"        except Exception:\n            layer{dice.randint(0, 2)}(row, options, level, strict)"
    )
    lines += [f"def main{n}(source, options):\n    return rows(source, options, {n}, {n} > 3)" for n in range(20)]
    return "\n".join(lines) + "\n" + HELD


@pytest.mark.parametrize("seed", range(8))
def test_settings_that_are_handed_down_and_compared_cost_little(work, seed):
    codes, steps = linted(work.write("a.py", layers_of_settings(random.Random(seed))))
    assert "LA301" in codes and "LA001" not in codes
    assert steps < budget.STEPS_FOR_ANY_FILE / 4


@pytest.mark.parametrize("shape", CROWDS)
def test_four_times_the_findings_take_four_times_the_steps(work, shape):
    head, part = CROWDS[shape]
    steps = []
    for count in (25, 100):
        codes, spent = linted(work.write("a.py", head + "".join(part.format(n=n) for n in range(count))))
        assert len(codes) == count
        steps.append(spent)
    assert steps[1] < 4.2 * steps[0]


def test_a_file_takes_the_same_steps_whatever_was_checked_before_it(work):
    work.write("tools.py", "import torch\ndef wrap(cls, fn):\n    cls.__iter__ = fn\n")
    path = work.write("a.py", "import torch, tools\ntools.wrap(torch.utils.data.DataLoader, print)\n" + PATCH + HELD)
    project = Project()
    alone = linted(path, project)
    linted(path.with_name("tools.py"), project)
    assert linted(path, project) == alone


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "STEPS_FOR_ANY_FILE", 5000)
    monkeypatch.setattr(budget, "STEPS_PER_CHARACTER", 0)


def test_a_file_that_exhausts_its_budget_says_so_and_keeps_its_findings(work, small_budget):
    work.write("a.py", PATCH + "".join(HELD.replace("lines", f"lines{n}") for n in range(50)))
    work.write("b.py", HELD)
    findings = work.report("check")["findings"]
    (stopped,) = [each for each in findings if each["code"] == "LA001"]
    assert stopped["path"] == "a.py"
    assert "5,000 steps" in stopped["message"] and "LA301" in stopped["message"] and "LA101" not in stopped["message"]
    assert {("a.py", "LA101"), ("b.py", "LA301")} <= {(each["path"], each["code"]) for each in findings}


def test_such_a_file_is_neither_called_clean_nor_fixed(work, small_budget):
    text = "".join(HELD.replace("lines", f"lines{n}") for n in range(50))
    path = work.write("a.py", text)
    assert work.run("check", "--select", "LA502").exit_code == 1
    assert work.report("check", "--ignore", "LA001,LA301")["not_checked"][0]["reason"].startswith("a.py")
    work.run("check", "--fix")
    assert path.read_text() == text


def test_tables_of_tables_cost_little(work):
    """Such as the index of a package that imports lazily, on the way from a patch to its callers."""
    lines = [f"row0_{n} = [{n}]" for n in range(30)]
    for level in (1, 2):
        below = ", ".join(f"row{level - 1}_{n}" for n in range(30))
        lines += [f"row{level}_{n} = [{below}]" for n in range(30)]
    lines.append("class Index:\n    def __init__(self):\n        self.hook = install")
    lines += [
        f"        self.part{n} = [row2_{n}, {', '.join(f'row2_{other}' for other in range(n))}]" for n in range(30)
    ]
    codes, steps = linted(work.write("a.py", PATCH + "\n".join(lines) + "\n"))
    assert codes == ["LA101"] and steps < budget.STEPS_FOR_ANY_FILE / 10
