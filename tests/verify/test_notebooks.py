"""A notebook as a command and as a target, and a trainer that is an installed package."""

import json
import sys

import pytest

pytestmark = pytest.mark.slow

CELLS = [
    "import time, torch\n%load_ext autoreload",
    "\n\nclass Rows(torch.utils.data.Dataset):\n    def __len__(self):\n        return COUNT\n"
    "    def __getitem__(self, index):\n        time.sleep(0.004)\n        return torch.ones(4) * (1 / (index - 90))",
    "def make_loader():\n    return torch.utils.data.DataLoader(Rows(), batch_size=2)",
    "COUNT = 100",
    "model = torch.nn.Linear(4, 1)\nfor batch in make_loader():\n    model(batch).sum().backward()",
]


def write_notebook(work, cells):
    code = [
        {"cell_type": "code", "metadata": {}, "source": each, "outputs": [], "execution_count": None} for each in cells
    ]
    text = {"cell_type": "markdown", "metadata": {}, "source": "# Training"}
    work.write("x.ipynb", json.dumps({"cells": [text, *code], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))


@pytest.mark.parametrize(
    "words",
    [["x.ipynb:make_loader"], pytest.param(["--", "jupyter", "execute", "x.ipynb"], marks=pytest.mark.exhaustive)],
)
def test_a_finding_names_its_cell(work, words):
    write_notebook(work, CELLS)
    outcome = work.verify(*words)
    finding, loader = outcome.finding("crash"), outcome.report["loaders"][0]
    assert (finding["path"], finding["cell"], finding["line"]) == ("x.ipynb", 3, 8), outcome.text
    assert "1 / (index - 90)" in finding["source"] and 'x.ipynb", cell 3, line 8' in outcome.text
    assert (loader["cell"], loader["line"], loader["outcomes"]["crash"]["outcome"]) == (4, 2, "failed")
    assert "Keeps running        NO" in outcome.text and "ipykernel_" not in outcome.text


def test_a_name_that_no_cell_defines(work):
    write_notebook(work, CELLS)
    outcome = work.verify("x.ipynb:other")
    assert outcome.code == 2 and "no cell of x.ipynb defines `other`" in outcome.text


PACKAGE = """
    import time, torch
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 2000
        def __getitem__(self, index):
            time.sleep(0.004)
            return torch.full((4,), float(index))
    def build(rows):
        return torch.utils.data.DataLoader(rows, batch_size=4)
    def prepare(rows):
        return build(rows)
    def main():
        training = prepare(Rows())
        held_out = prepare(Rows())
        model = torch.nn.Linear(4, 1)
        for batch in training:
            model(batch).sum().backward()
    if __name__ == "__main__":
        main()
    """


@pytest.mark.exhaustive
def test_a_trainer_that_is_an_installed_package_is_audited_and_tuned(work):
    work.write("../site-packages/trainer/__init__.py", "")
    installed = work.write("../site-packages/trainer/__main__.py", PACKAGE)
    path, before = str(installed.parent.parent), installed.read_bytes()
    outcome = work.verify("--batches", "20", "--", sys.executable, "-m", "trainer", PYTHONPATH=path)
    assert [each["role"] for each in outcome.report["loaders"]] == ["training", "other"], outcome.text
    saved = work.folder.parent / "tuned.json"
    words = (
        "tune",
        "--apply",
        "--budget",
        "25",
        "--batches",
        "20",
        "--output",
        str(saved),
        "--",
        sys.executable,
        "-m",
        "trainer",
    )
    text, _ = work.start(*words, PYTHONPATH=path).communicate(timeout=240)
    assert saved.exists() and len(json.loads(saved.read_text())["loaders"][0]["tuning"]["trials"]) >= 1, text
    assert installed.read_bytes() == before
