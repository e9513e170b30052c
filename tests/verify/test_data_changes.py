"""`report --compare`: whether the model is now fed something else."""

import json

import pytest

from tests.support import CASES
from tests.verify.forked import verify_script
from tests.verify.test_splits import row

SCRIPT = """
import random, time, numpy as np, torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, default_collate, random_split
rng = np.random.default_rng(0)
ROWS, LABELS = rng.normal(size=(200, 12)).astype("float32"), rng.integers(3, size=200)
scale, noise, options, wrap = 1, 0, dict(batch_size=8, shuffle=True), lambda rows: rows
class Rows(Dataset):
    def __len__(self):
        return len(ROWS)
    def __getitem__(self, index):
        return ROWS[index] * scale + np.float32(noise * random.random()), LABELS[index]
class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows
    def __iter__(self):
        order = list(range(len(self.rows)))
        random.shuffle(order)
        yield from (self.rows[index] for index in order)
WEIGHTED = torch.utils.data.WeightedRandomSampler([1.0] * 200, 200)
def drawn(order):
    order[:] = random.choices(order, k=len(order))
def renumbered(samples):
    rows, labels = default_collate(samples)
    return rows, labels % 2
def doubled(samples):
    rows, labels = default_collate(samples)
    return rows * 2, labels
{setup}
model = torch.nn.Linear(12, 3)
loader = DataLoader(wrap(Rows()), **options)
for epoch in range(2):
    for rows, labels in loader:
        torch.nn.functional.cross_entropy(model(rows.float()), labels).backward()
"""
SEEDED = "torch.manual_seed(0); random.seed(0)\n"
STREAM = "wrap, options = Stream, dict(batch_size=8)\n"


def compared(work, before, after, script=SCRIPT):
    for name, setup in ("old", before), ("new", after):
        work.write("train.py", script.replace("{setup}", setup))
        work.write(f"{name}.json", json.dumps(verify_script("train.py", batches=30, timeout=30).report))
    result = work.run(
        "report", "new.json", "--compare", "old.json", "--fail-on", "never,data-changed", "--format", "json"
    )
    (change,) = json.loads(result.stdout)["comparison"]["data"]
    assert result.exit_code == (change["verdict"] == "changed")
    return change


@pytest.mark.parametrize(
    ("before", "after", "verdict", "says"),
    [
        row("seeded", SEEDED, SEEDED + "\n# A comment.", "same", "in the same order"),
        row("unseeded", "noise = 1", "noise = 1", "same", "its order is left to chance", tier=""),
        row(
            "the clock's seed",
            "torch.manual_seed(time.time_ns() % 10000)",
            "torch.manual_seed(time.time_ns() % 10000)",
            "same",
            "left to chance",
        ),
        row(
            "an unseeded split",
            *["wrap = lambda rows: random_split(rows, [150, 50])[0]"] * 2,
            "undecided",
            "left to chance",
            tier="slow",
        ),
        row("unseeded data", *["ROWS = np.random.randn(200, 12).astype('float32')"] * 2, "undecided", "left to chance"),
        row(
            "a fresh generator", *["ROWS = np.random.default_rng().normal(size=(200, 12))"] * 2, "undecided", "no seed"
        ),
        row("drop_last", *["options = dict(batch_size=16, shuffle=True, drop_last=True)"] * 2, "same", "the same 200"),
        row(
            "drawn with replacement",
            *["options = dict(batch_size=8, sampler=WEIGHTED)"] * 2,
            "undecided",
            "left to chance",
        ),
        row("a stream that draws", *[STREAM + "random.shuffle = drawn"] * 2, "undecided", "left to chance"),
        row("a shuffled stream", STREAM, STREAM, "same", "the same 200"),
        row("more workers", SEEDED, SEEDED + "options['num_workers'] = 2", "same", "in the same order"),
        row("work moves to the collator", SEEDED + "scale = 2", SEEDED + "options['collate_fn'] = doubled", "same", ""),
    ],
)
def test_what_is_no_change(work, before, after, verdict, says):
    change = compared(work, before, after)
    assert change["verdict"] == verdict and says in "; ".join(change["details"]), change


@pytest.mark.parametrize(
    ("before", "after", "kind", "says"),
    [
        row("fewer", "", "wrap = lambda rows: Subset(rows, range(180))", "samples", "180 samples, and before 200"),
        row(
            "another split",
            "wrap = lambda rows: Subset(rows, range(150))",
            "wrap = lambda rows: Subset(rows, range(50, 200))",
            "samples",
            "of the samples are others",
            tier="slow",
        ),
        row("another seed", SEEDED, "torch.manual_seed(1)", "order", "another order", tier="slow"),
        row("no shuffle", "", "options['shuffle'] = False", "order", "every epoch now has one order"),
        row("scaled", "", "scale = 3", "contents", "`batch[0]`: mean and deviation went", tier=""),
        row("one label", "", "LABELS[77] = (LABELS[77] + 1) % 3", "contents", "`batch[1]`"),
        row("labels moved on", "", "LABELS = np.roll(LABELS, 1)", "contents", "paired otherwise"),
        row("weaker noise", "noise = 0.2", "noise = 0.1", "contents", "`batch[0]`"),
        row("the collator", "", "options['collate_fn'] = doubled", "contents", "`batch[0]`"),
        row("labels in the collator", "", "options['collate_fn'] = renumbered", "contents", "class 2 is gone"),
        row("a type", "", "ROWS = ROWS.astype('float64')", "contents", "float32 to float64"),
        row("a stream", STREAM, STREAM + "scale = 1.01", "contents", "`batch[0]`"),
    ],
)
def test_a_change_says_how(work, before, after, kind, says):
    change = compared(work, before, after)
    assert change["kinds"] == [kind] and says in "; ".join(change["details"]), change


ANSWERS = """
import numpy as np, torch
rng = np.random.default_rng(0)
{setup}
def collate(rows):
    ids = torch.tensor(np.stack(rows))
    return dict(input_ids=ids, labels=ids.masked_fill(torch.arange(32) < prompt, -100))
embed = torch.nn.Embedding(100, 4)
for batch in torch.utils.data.DataLoader(list(rng.integers(100, size=(128, 32))), 8, shuffle=True, collate_fn=collate):
    embed(batch["input_ids"]).sum().backward()
"""


@pytest.mark.slow
def test_a_change_of_the_targets_names_the_field(work):
    change = compared(work, "prompt = 16", "prompt = 31", ANSWERS)
    assert change["details"] == ["`labels`: targets fell from 50% of tokens to 3%"]


@pytest.mark.parametrize("old", sorted((CASES / "reports").glob("*.json")), ids=lambda path: path.name)
def test_a_report_of_an_earlier_release_compares_as_undecided(work, old):
    result = work.run("report", str(old), "--compare", str(old), "--fail-on", "never,data-changed", "--format", "json")
    report = json.loads(result.stdout)
    assert [each["verdict"] for each in report["comparison"]["data"]] == ["undecided"] * len(report["loaders"])
    assert report["passed"] is not bool(report["failure"])


@pytest.mark.slow
def test_the_same_samples_in_an_order_that_was_not_recorded_are_undecided(work):
    assert compared(work, SEEDED, SEEDED)["verdict"] == "same"
    report = json.loads((work.folder / "old.json").read_text())
    feed = report["loaders"][0]["feed"]
    feed["index_order"] = []
    for field in feed["fields"]:
        field["order"] = []
    work.write("old.json", json.dumps(report))
    result = work.run("report", "new.json", "--compare", "old.json", "--format", "json")
    (change,) = json.loads(result.stdout)["comparison"]["data"]
    assert change["verdict"] == "undecided" and "its order could not be compared" in change["details"]


def test_the_gate_needs_a_report_to_compare_with(work):
    result = work.run("report", str(CASES / "reports" / "version-1.json"), "--fail-on", "data-changed")
    assert result.exit_code == 2 and "needs --compare" in result.output
