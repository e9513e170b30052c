"""Targets as the loss gets them, and the order of the classes."""

import pytest

from tests.verify.forked import verify_factory, verify_script
from tests.verify.test_splits import row

MODEL = """
import numpy as np, torch, torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
rng = np.random.default_rng(0)
texts = [torch.tensor([*rng.integers(4, 200, rng.integers(12, 30)), 1]) for _ in range(96)]
embed, head = torch.nn.Embedding(200, 8), torch.nn.Linear(8, 200)
def causal(tokens):
    return head(embed(tokens).cumsum(1))
def whole(tokens):
    return head(embed(tokens) + embed(tokens).mean(1, keepdim=True))
def entropy(scores, targets, **options):
    return F.cross_entropy(scores.flatten(0, 1), targets.flatten(), **options)
for ids in torch.utils.data.DataLoader(texts, 8, collate_fn=lambda rows: pad_sequence(rows, batch_first=True)):
    ({loss}).backward()
"""


@pytest.mark.parametrize(
    ("loss", "says"),
    [
        row("padding", "entropy(causal(ids[:, :-1]), ids[:, 1:])", "of the targets are padding"),
        row(
            "masked afterwards",
            "(entropy(causal(ids[:, :-1]), ids[:, 1:], reduction='none') * (ids[:, 1:] != 0).flatten()).sum()",
            None,
            tier="",
        ),
        row("not masked afterwards", "entropy(causal(ids[:, :-1]), ids[:, 1:], reduction='none').sum()", "are padding"),
        row(
            "weighed by nothing",
            "entropy(causal(ids[:, :-1]), ids[:, 1:], weight=(torch.arange(200) > 0).float())",
            None,
        ),
        row(
            "classes on the second axis",
            "F.cross_entropy(causal(ids).mT, ids, ignore_index=0)",
            "no output looks ahead",
        ),
        row("an autoencoder of tokens", "entropy(whole(ids), ids, ignore_index=0)", None, tier="slow"),
        row("shifted twice", "entropy(causal(ids[:, :-1])[:, :-1], ids[:, 2:], ignore_index=0)", "two positions on"),
        row(
            "end token masked", "entropy(causal(ids)[:, :-1], ids.masked_fill(ids < 2, -100)[:, 1:])", "never a target"
        ),
        row("tags", "entropy(whole(ids), (ids % 3).masked_fill(ids == 0, -100))", None),
        row("a translation", "entropy(whole(ids), ids.flip(0), ignore_index=0)", None),
    ],
)
def test_the_targets_are_judged_at_the_loss(work, loss, says):
    work.write("train.py", MODEL.format(loss=loss))
    outcome = verify_script("train.py")
    answer = outcome.report["loaders"][0]["outcomes"]["bad-labels"]
    assert answer["outcome"] == ("failed" if says else "passed") and (says or "") in answer["detail"], outcome.text


WRAPPED = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = embed, head
    def forward(self, tokens, targets=None):
        scores = self.head(self.embed(tokens).cumsum(1))
        return scores if targets is None else entropy(scores, targets)
model = torch.compile(Model(), backend="aot_eager")
def by_row(ids):
    return torch.vmap(lambda own: F.cross_entropy(head(embed(own[:-1])), own[1:]))(ids).sum()
for ids in"""


@pytest.mark.parametrize(
    ("loss", "answer", "says"),
    [
        row("loss inside", "model(ids[:, :-1], ids[:, 1:])", "undecided", "under torch.compile"),
        row("loss outside", "entropy(model(ids[:, :-1]), ids[:, 1:])", "failed", "are padding", tier="slow"),
        row("unshifted", "entropy(model(ids), ids, ignore_index=0)", "undecided", "whether the model is causal"),
        row("vmap", "by_row(ids)", "undecided", "no cross-entropy was seen"),
    ],
)
def test_tensors_that_stand_in_for_real_ones_are_not_read(work, loss, answer, says):
    work.write("train.py", MODEL.replace("\nfor ids in", WRAPPED).format(loss=loss))
    outcome = verify_script("train.py", timeout=120)
    found = outcome.report["loaders"][0]["outcomes"]["bad-labels"]
    assert not outcome.report["own_faults"] and found["outcome"] == answer and says in found["detail"], outcome.text


SORTED = """
import random, torch
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, TensorDataset
ROWS, LABELS = torch.randn(1200, 4), torch.arange(1200) // 200
PURE = torch.arange(1200).view(-1, 20)[torch.randperm(60)].tolist()
class Buffered(IterableDataset):
    def __init__(self, size):
        self.size = size
    def __iter__(self):
        for start in range(0, 1200, self.size):
            part = list(range(start, min(start + self.size, 1200)))
            random.shuffle(part)
            yield from ((ROWS[index], LABELS[index]) for index in part)
def step(batch):
    pass
def make():
    return {loader}
"""


@pytest.mark.parametrize(
    ("loader", "step", "severity"),
    [
        row("a small buffer", "DataLoader(Buffered(64), 16)", "", "warning", tier="slow"),
        row("a buffer for all", "DataLoader(Buffered(1200), 16)", "", None),
        row("it may evaluate", "DataLoader(TensorDataset(ROWS, LABELS), 16)", "", "note"),
        row("sources in turn", "DataLoader(ConcatDataset([ROWS[:600], ROWS[600:]]), 16)", "data.py:step", "warning"),
        row(
            "states of a series",
            "DataLoader(TensorDataset(ROWS, torch.arange(1200) // 100 % 2), 16)",
            "data.py:step",
            None,
        ),
        row(
            "batches of one class",
            "DataLoader(TensorDataset(ROWS, LABELS), batch_sampler=PURE)",
            "data.py:step",
            None,
        ),
    ],
)
def test_batches_that_come_sorted(work, loader, step, severity):
    work.write("data.py", SORTED.format(loader=loader))
    outcome = verify_factory("data.py:make", step, batches=80)
    assert [each["severity"] for each in outcome.measured if each["check"] == "poorly-shuffled"] == (
        [severity] if severity else []
    ), outcome.text
