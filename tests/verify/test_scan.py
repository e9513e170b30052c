import json
import signal
import time

import pytest

from tests.verify.forked import verify_factory, verify_script

ROWS = """
    import os, time, torch
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 200
        def __getitem__(self, index):
            with open(f"rows/{index}.txt") as file:
                value = float(file.read())
            if index == 40:
                os._exit(1)
            try:
                label = 100 // (index - 50)
            except Exception:
                label = 0
            image = torch.full((1 if index == 60 else 3, 4), value)
            return image, str(label) if index == 70 else label
    def make():
        return torch.utils.data.DataLoader(Rows(), batch_size=4)
    """


def test_every_kind_of_bad_sample_is_listed_by_index_and_file(work):
    work.write("rows.py", ROWS)
    for index in range(200):
        work.write(f"rows/{index}.txt", {7: "n/a", 8: "?", 30: "nan"}.get(index, "1"))
    outcome = verify_factory("rows.py:make", scans=True)
    scan = outcome.report["loaders"][0]["scan"]
    found = {cause["kind"]: [each["index"] for each in cause["samples"]] for cause in scan["causes"]}
    assert found == {"raises": [7, 8], "nan": [30], "dies": [40], "swallowed": [50], "shape": [60], "structure": [70]}
    assert scan["read"] == 200 and outcome.code == 1 and outcome.report["checks"] == ["bad-samples"]
    assert "index 7 (rows/7.txt)" in outcome.text and "rows.py:7:" in outcome.text


def test_a_stream_that_an_error_ends_is_not_called_read(work):
    work.write("rows.py", "def make():\n    yield from range(5)\n    raise KeyError(5)\n")
    outcome = work.verify("--scan", "rows.py:make")
    assert outcome.code == 1 and outcome.report["loaders"][0]["scan"]["causes"][0]["samples"][0]["index"] == 5


def test_ctrl_c_gives_the_report_so_far(work):
    source = """
        import time
        class Rows:
            def __len__(self):
                return 10**6
            def __getitem__(self, index):
                if index > 20:
                    open("started", "w").close()
                    time.sleep(0.05)
                return 1 / (index - 3)
        """
    work.write("rows.py", source)
    process = work.start("verify", "--scan", "--writable", ".", "--output", "report.json", "rows.py:Rows")
    while not (work.folder / "started").exists() and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    text, _ = process.communicate()
    report = json.loads((work.folder / "report.json").read_text())
    assert "index 3" in text and "interrupted" in str(report["not_checked"]), text


def test_a_sample_that_a_library_cannot_read_is_not_blamed_on_the_library(work):
    source = """
        import torch
        from PIL import Image
        class Photos(torch.utils.data.Dataset):
            __getitem__ = staticmethod(Image.open)
            def __len__(self):
                return 1
        def make():
            return torch.utils.data.DataLoader(Photos())
        """
    work.write("rows.py", source)
    finding = verify_factory("rows.py:make", scans=True).finding("bad-samples")
    assert (finding["path"], finding["line"]) == ("rows.py", 7) and finding["remedy"].startswith("repair")


@pytest.mark.parametrize("workers", [0, 2])
def test_it_forks_only_where_the_loader_does(work, workers):
    source = f"""
        import os, torch
        MADE_IN = os.getpid()
        class Rows:
            def __len__(self):
                return 8
            def __getitem__(self, index):
                assert os.getpid() == MADE_IN
                return index
        def make():
            return torch.utils.data.DataLoader(Rows(), num_workers={workers})
        """
    work.write("rows.py", source)
    assert verify_factory("rows.py:make", scans=True).fired == ({"bad-samples"} if workers else set())


@pytest.mark.parametrize(("row", "expected"), [("number % 50", "passed"), ("number", "undecided")])
def test_an_endless_stream_comes_to_an_end(work, row, expected):
    work.write("rows.py", f"import itertools\ndef make():\n    for number in itertools.count():\n        yield {row}\n")
    outcome = verify_factory("rows.py:make", scans=True, timeout=2)
    assert outcome.report["loaders"][0]["outcomes"]["bad-samples"]["outcome"] == expected, outcome.text


def test_every_loader_of_a_command_is_read(work):
    source = """
        import torch
        from torch.utils.data import DataLoader
        model, rows = torch.nn.Linear(1, 1), torch.ones(30, 1)
        rows[25] = float("inf")
        first = DataLoader(rows[:10])
        with torch.no_grad():
            list(first)
        train = DataLoader(rows[10:20])
        last = DataLoader(rows[20:])
        while True:
            for batch in train:
                model(batch).sum().backward()
        """
    work.write("train.py", source)
    outcome = verify_script("train.py", scans=True)
    scans = {each["line"]: each["scan"] for each in outcome.report["loaders"]}
    assert {line: scan["read"] for line, scan in scans.items()} == {5: 10, 8: 10, 9: 10}, outcome.text
    assert [(cause["kind"], cause["samples"][0]["index"]) for cause in scans[9]["causes"]] == [("infinity", 5)]


LATE_REPAIR = """
import torch
def parse(text):
    try:
        return float(text)
    except Exception:
        return 0.0
class Rows:
    def __len__(self):
        return 600
    def __getitem__(self, index):
        return parse("n/a") if index == 555 else float(index)
def make():
    return torch.utils.data.DataLoader(Rows(), batch_size=8)
"""


def test_an_error_that_only_a_late_sample_comes_to_swallow_is_found(work):
    work.write("rows.py", LATE_REPAIR)
    (cause,) = verify_factory("rows.py:make", scans=True).report["loaders"][0]["scan"]["causes"]
    assert (cause["kind"], cause["samples"][0]["index"]) == ("swallowed", 555)
