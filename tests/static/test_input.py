"""Files as users really save them, and files past the limits."""

import json

import pytest

from tests.support import HELD, PATCH

ORDINARY = {
    "bom": b"\xef\xbb\xbf" + PATCH.encode(),
    "crlf": PATCH.replace("\n", "\r\n").encode(),
    "lone cr": PATCH.replace("\n", "\r").encode(),
    "coding line": PATCH.replace("import torch\n\n", "# coding: latin-1\nimport torch  # café\n").encode("latin-1"),
    "tabs": PATCH.replace("    ", "\t").encode(),
    "form feed": PATCH.replace("\n\n", "\n\f\n").encode(),
    "line separator": PATCH.replace("\n\n", "\n# a\u2028b\n").encode(),
    "no final newline": PATCH.rstrip().encode(),
    "elifs": (PATCH + "    if fn == 0:\n        pass\n" + "    elif fn == 1:\n        pass\n" * 400).encode(),
    "long sum": (PATCH + "    return " + " + ".join(["fn"] * 450) + "\n").encode(),
    "long chain": (PATCH + "    return fn" + ".f()" * 240 + "\n").encode(),
    "table": (PATCH + "    return [\n" + "        (1, 2.5, 'abc'),\n" * 80_000 + "    ]\n").encode(),
    "type parameters": PATCH.replace("install(", "install[T](").encode() + b"type Rows[T] = list[T]\n",
    "template string": (PATCH + '    return t"{fn}", f"{fn["a"]}"\n').encode(),
    "bare except tuple": (PATCH + "    try:\n        fn()\n    except KeyError, OSError:\n        raise\n").encode(),
    "lazy import": PATCH.replace("import torch", "lazy import torch").encode(),
}
REFUSED = {
    "syntax error": b"def broken(:\n",
    "UTF-8": b"name = '\xe9'\n",
    "coding": b"# coding: no-such-codec\n",
    "10 MB": b"x = 1\n" * 1_700_000,
    "500 links": ("x = " + " or ".join(["a"] * 9000)).encode(),
    "limit of 500": ("if a:\n    pass\n" + "elif a:\n    pass\n" * 9000).encode(),
    "100 levels": ("x = " + "[" * 3000 + "]" * 3000).encode(),
    "null": b"x = 1\0\n",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_gives_the_ordinary_result(work, name):
    work.write("données/é.py", ORDINARY[name])
    assert work.found() == [("données/é.py", 4, "LA101")]


@pytest.mark.parametrize("cause", REFUSED)
def test_names_the_cause_and_goes_on_to_other_files(work, cause):
    work.write("a.py", REFUSED[cause])
    work.write("b.py", PATCH)
    refused, found = work.report("check")["findings"]
    assert (refused["code"], found["code"]) == ("LA001", "LA101")
    assert cause in refused["message"]


def test_columns_count_characters(work):
    work.write("a.py", "import torch\ndef f(é):\n    é = 'ü'; torch.load = é\n")
    assert work.report("check")["findings"][0]["column"] == 14


def notebook(*cells):
    listed = [{"cell_type": kind, "source": source.splitlines(True)} for kind, source in cells]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4})


def test_a_notebook_is_reported_by_cell(work):
    cells = [
        ("code", "%load_ext autoreload\n!pip list\nimport torch\nfiles = !ls"),
        ("markdown", "torch.save = None"),
        ("code", "%%bash\necho torch.save = 1"),
        ("code", "rest = (7\n        % 2)\ntorch.load?\ntorch.load = print"),
        ("code", HELD),
    ]
    work.write("train.ipynb", notebook(*cells))
    found = [(each["cell"], each["line"], each["code"]) for each in work.report("check")["findings"]]
    assert found == [(4, 4, "LA101"), (5, 2, "LA301")]
    assert "train.ipynb:cell 4:4:1" in work.run("check").stdout


def test_a_damaged_notebook_is_not_clean(work):
    work.write("train.ipynb", "{")
    assert work.found() == [("train.ipynb", 1, "LA001")]


def test_a_notebook_named_in_capitals_is_linted(work):
    work.write("TRAIN.IPYNB", notebook(("code", PATCH)))
    assert work.found() == work.found("TRAIN.IPYNB") == [("TRAIN.IPYNB", 4, "LA101")]


def test_a_magic_may_continue_on_a_line_that_is_no_python(work):
    work.write("a.ipynb", notebook(("code", "if True:\n    %sx cp -r \\\n        store/3f9a/a.bin .\n" + PATCH)))
    assert work.found() == [("a.ipynb", 7, "LA101")]
