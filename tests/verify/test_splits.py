"""Evaluation against training, in arrangements that the cases of tests/cases/contents do not have."""

import json

import pytest

from loadaudit.auditor.ledger.answers import Counts, Different, Pattern
from loadaudit.auditor.verify.accounts.loader_accounts import Accounts
from tests.verify.forked import verify_factory, verify_script

SPLIT_CHECKS = {"split-leakage", "split-mismatch", "random-evaluation", "inexact-evaluation"}
PARTS = """
import io, os, random, tempfile, numpy as np, torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, SubsetRandomSampler
from torch.utils.data import TensorDataset, random_split
rng = np.random.default_rng(0)
PHOTOS = (rng.uniform(40, 150, (300, 1, 1, 3)) + [50, 25, 0] + rng.normal(0, 20, (300, 16, 16, 3))).clip(0, 255)
PHOTOS, TABLE = PHOTOS.astype("uint8"), torch.tensor(rng.normal(size=(300, 12))).float()
TOKENS = torch.tensor(rng.zipf(1.2, 30000) % 2000)

def plain(image):
    return torch.tensor(np.array(image)).permute(2, 0, 1) / 255
def augmented(image):
    return plain(image).roll(random.randrange(4), 2) * random.uniform(0.8, 1.2)

class Photos(Dataset):
    def __init__(self, images, transform):
        self.images, self.transform = images, transform
    def __len__(self):
        return len(self.images)
    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), index % 3

class Transformed(Dataset):
    def __init__(self, inner, transform):
        self.inner, self.transform = inner, transform
    def __len__(self):
        return len(self.inner)
    def __getitem__(self, index):
        return self.transform(self.inner[index][0])

class Noisy(Dataset):
    def __init__(self, rows, noise):
        self.rows, self.noise = rows, noise
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index] + (torch.randn(12) * self.noise if self.noise else 0)

class Decoded(IterableDataset):
    def __init__(self, images, transform):
        self.images, self.transform = images, transform
    def __iter__(self):
        for image in self.images:
            yield self.transform(Image.fromarray(image)), 0

class Stretches(Dataset):
    def __init__(self, start):
        self.series, self.start = TABLE.reshape(30, 120), start
    def __len__(self):
        return 30
    def __getitem__(self, index):
        return cut(self.series[index], self.start)
def cut(series, start):
    return series[start : start + 24]

class Triplets(Photos):
    def __getitem__(self, index):
        return plain(self.images[index]), plain(random.choice(self.images))

class Named(Dataset):
    def __init__(self, rows, names):
        self.rows, self.names = rows, names
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index], self.numbers[self.names[index]]

def windows(start, stop, stride, tokens=TOKENS):
    return list(tokens[start:stop].unfold(0, 64, stride))
"""


def verify_splits(work, training, evaluation, setup="", **options):
    def factory(name, source, more):
        loader = source if "DataLoader" in source else f"DataLoader({source}, batch_size=10{more})"
        return f"def {name}():\n    return {loader}\n"

    shuffle = "" if "Decoded" in training else ", shuffle=True"
    work.write("data.py", PARTS + setup + "\n" + factory("train", training, shuffle) + factory("valid", evaluation, ""))
    return verify_factory("data.py:train", evaluation=("data.py:valid",), batches=30, **options)


def row(name, *values, tier="exhaustive"):
    return pytest.param(*values, id=name, marks=[getattr(pytest.mark, tier)] if tier else [])


@pytest.mark.parametrize(
    ("training", "evaluation", "setup", "says"),
    [
        row(
            "slices that overlap",
            "Photos(PHOTOS[:240], augmented)",
            "Photos(PHOTOS[200:], plain)",
            "",
            "40 of 100",
            tier="",
        ),
        row(
            "wrapped subsets",
            "Transformed(Subset(BASE, range(240)), augmented)",
            "Transformed(Subset(BASE, range(220, 300)), plain)",
            "BASE = TensorDataset(torch.tensor(PHOTOS))",
            "20 of 80",
        ),
        row("noise on one line", "Noisy(TABLE[:240], 0.1)", "Noisy(TABLE[210:], 0)", "", "30 of 90"),
        row(
            "streams", "Decoded(PHOTOS[:240], augmented)", "Decoded(PHOTOS[200:], plain)", "", "40 of 100", tier="slow"
        ),
        row(
            "samplers as the split",
            "DataLoader(TABLE, 10, sampler=SubsetRandomSampler(range(241)))",
            "DataLoader(TABLE, 10, sampler=range(240, 300))",
            "",
            "1 of 60",
        ),
        row(
            "each factory splits for itself",
            "random_split(TABLE, [240, 60])[0]",
            "random_split(TABLE, [240, 60])[1]",
            "",
            " of 60",
        ),
        row(
            "windows one token apart",
            "ALL[0]",
            "ALL[1]",
            "ALL = random_split(windows(0, 463, 1), [320, 80])",
            "80 of 80",
        ),
        row("the training set alone", "TABLE", "TABLE", "", "300 of 300"),
    ],
)
def test_a_leak_is_counted(work, training, evaluation, setup, says):
    outcome = verify_splits(work, training, evaluation, setup)
    assert outcome.fired & SPLIT_CHECKS == {"split-leakage"}, outcome.text
    assert says in outcome.finding("split-leakage")["evidence"][0], outcome.text
    assert [each["outcomes"]["split-leakage"]["outcome"] for each in outcome.report["loaders"]] == ["failed"] * 2


@pytest.mark.parametrize(
    ("training", "evaluation", "setup"),
    [
        row("one unseeded split", "ALL[0]", "ALL[1]", "ALL = random_split(TABLE, [240, 60])", tier=""),
        row("augmented", "Photos(PHOTOS[:240], augmented)", "Photos(PHOTOS[240:], plain)", ""),
        row("streams", "Decoded(PHOTOS[:240], augmented)", "Decoded(PHOTOS[240:], plain)", ""),
        row("stretches of the same series", "Stretches(0)", "Stretches(90)", "", tier="slow"),
        row(
            "twins in the data",
            "ALL[0]",
            "ALL[1]",
            "ALL = random_split(torch.cat([TABLE, TABLE[:15], torch.zeros(25, 12)]), [270, 70], torch.manual_seed(0))",
        ),
        row(
            "four letters",
            "windows(0, 20000, 64, DNA)",
            "windows(20000, 30000, 64, DNA)",
            "DNA = torch.randint(4, (30000,))",
        ),
        row(
            "one user's history in both",
            "[(TOKENS[n * 70 : n * 70 + 60], TOKENS[n * 70 + 60]) for n in range(200)]",
            "[(TOKENS[n * 70 + 1 : n * 70 + 61], TOKENS[n * 70 + 61]) for n in range(200)]",
            "",
        ),
    ],
)
def test_splits_that_are_apart_are_cleared(work, training, evaluation, setup):
    outcome = verify_splits(work, training, evaluation, setup)
    assert not SPLIT_CHECKS & {each["check"] for each in outcome.measured}, outcome.text
    assert outcome.report["loaders"][0]["outcomes"]["split-leakage"]["outcome"] == "passed", outcome.text


@pytest.mark.parametrize(
    ("training", "evaluation", "check", "says"),
    [
        row(
            "bgr",
            "Photos(PHOTOS[:200], augmented)",
            "Photos(PHOTOS[200:], lambda image: plain(image).flip(0))",
            "split-mismatch",
            "red and blue",
            tier="slow",
        ),
        row(
            "halves",
            "Photos(PHOTOS[:200], lambda image: augmented(image) * 2 - 1)",
            "Photos(PHOTOS[200:], plain)",
            "split-mismatch",
            "normalisation",
        ),
        row(
            "bytes",
            "Photos(PHOTOS[:200], augmented)",
            "Photos(PHOTOS[200:], lambda image: (plain(image) * 255).byte())",
            "split-mismatch",
            "uint8",
        ),
        row("unscaled table", "TABLE[:200]", "TABLE[200:] * 15 + 50", "split-mismatch", "another scale"),
        row(
            "names",
            "Named(TABLE[:180], list('abc') * 60)",
            "Named(TABLE[180:], list('bac') * 40)",
            "split-mismatch",
            "2 of 3 classes",
        ),
        row(
            "random stream",
            "Decoded(PHOTOS[:200], augmented)",
            "Decoded(PHOTOS[200:], augmented)",
            "random-evaluation",
            "differs between reads",
        ),
        row(
            "short stream",
            "Decoded(PHOTOS[:200], plain)",
            "DataLoader(Decoded(PHOTOS[200:], plain), 16, drop_last=True)",
            "inexact-evaluation",
            "4 of 100",
        ),
    ],
)
def test_an_evaluation_that_differs_is_named(work, training, evaluation, check, says):
    outcome = verify_splits(work, training, evaluation)
    assert outcome.fired & SPLIT_CHECKS == {check} and says in json.dumps(outcome.finding(check)), outcome.text


@pytest.mark.slow
def test_tables_of_classes_with_no_name_in_common_are_not_called_equal(work):
    training, evaluation = "Named(list(range(180)), list('abc') * 60)", "Named(list(range(180, 300)), list('xyz') * 40)"
    outcome = verify_splits(work, training, evaluation)
    assert outcome.report["loaders"][1]["outcomes"]["split-mismatch"]["outcome"] == "undecided", outcome.text


@pytest.mark.slow
def test_an_evaluation_whose_losses_are_only_estimated_is_not_called_exact(work, monkeypatch):
    estimate = Different(
        Counts("token spans", 90, True, expected=100, missing=10, is_estimate=True), Pattern.OTHER_SAMPLES
    )
    monkeypatch.setattr(Accounts, "losses", estimate)
    outcome = verify_splits(work, "TABLE[:200]", "TABLE[200:]")
    answer = outcome.report["loaders"][1]["outcomes"]["inexact-evaluation"]
    assert answer["outcome"] == "undecided" and "about 10 of 100 samples" in answer["detail"], outcome.text


@pytest.mark.exhaustive
def test_sampled_negatives_are_a_note(work):
    outcome = verify_splits(work, "Triplets(PHOTOS[:200], None)", "Triplets(PHOTOS[200:], None)")
    assert not outcome.fired and outcome.finding("random-evaluation")["severity"] == "note", outcome.text


SLOW_FILES = """
import time
class Files(Dataset):
    def __init__(self, paths):
        self.paths = paths
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            time.sleep(0.002)
            return plain(np.load(file))
def paths(folder, count):
    return [f"{folder}/{number}.npy" for number in range(count)]
"""


@pytest.mark.slow
@pytest.mark.parametrize("scans", [False, True])
def test_files_that_are_slow_to_decode_are_all_compared(work, scans):
    import numpy as np

    images = np.random.default_rng(0).integers(0, 256, (1100, 8, 8, 3), dtype="uint8")
    for folder, own in ("train", images[:1000]), ("valid", images[993:]):
        for number, image in enumerate(own):
            np.save(work.write(f"{folder}/{number}.npy", b""), image)
    outcome = verify_splits(
        work, "Files(paths('train', 1000))", "Files(paths('valid', 107))", SLOW_FILES, scans=scans, timeout=60
    )
    evidence = outcome.finding("split-leakage")["evidence"]
    assert evidence[0] == "7 of 107 evaluation images are also in training" and "valid/" in evidence[2], outcome.text


DOWNLOADS = """
class Downloads(Dataset):
    def __init__(self, first, size, is_cache):
        self.first, self.size, self.is_cache, self.kept = first, size, is_cache, []
    def __len__(self):
        return self.size
    def __getitem__(self, index):
        path = f"{self.first}-{index}.npy" if self.is_cache else f"{index}.npy"
        if not (self.is_cache and os.path.exists(path)):
            np.save(path, np.random.default_rng(self.first + index).integers(0, 256, (8, 8, 3), dtype="uint8"))
            self.kept.append(path)
        image = np.load(path)
        if self.is_cache and len(self.kept) > 8 and os.path.exists(oldest := self.kept.pop(0)):
            os.remove(oldest)
        return augmented(image) if self.first == 0 else plain(image)
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_cache", [False, True], ids=["scratch files", "a small cache"])
def test_files_that_a_fetch_writes_and_deletes_do_not_change_the_count(work, is_cache):
    training, evaluation = f"Downloads(0, 1000, {is_cache})", f"Downloads(960, 100, {is_cache})"
    outcome = verify_splits(work, training, evaluation, DOWNLOADS, scans=True)
    assert outcome.finding("split-leakage")["evidence"][0].startswith("40 of 100 evaluation"), outcome.text


@pytest.mark.slow
def test_samples_that_could_not_be_compared_are_not_cleared(work):
    import numpy as np

    for number, image in enumerate(np.random.default_rng(1).integers(0, 256, (60, 16, 16, 3), dtype="uint8")):
        np.save(work.write(f"{'train' if number < 40 else 'valid'}/{number % 40}.npy", b""), image)
    setup = f"""{SLOW_FILES}
class HalfOnDisk(Files):
    on_disk = set()
    def __getitem__(self, index):
        if len(self.on_disk) < 20:
            self.on_disk.add(index)
        return (super().__getitem__(index) if index in self.on_disk else plain(PHOTOS[index])) * random.random()
"""
    outcome = verify_splits(work, "HalfOnDisk(paths('train', 40))", "Files(paths('valid', 20))", setup)
    answer = outcome.report["loaders"][0]["outcomes"]["split-leakage"]
    assert "among 20 training samples" in answer["detail"] and "rule" in answer["detail"], outcome.text


@pytest.mark.slow
def test_a_sample_of_a_large_set_says_what_it_rules_out(work):
    setup = """
import time
class Slow(Dataset):
    def __init__(self, first, size):
        self.first, self.size = first, size
    def __len__(self):
        return self.size
    def __getitem__(self, index):
        return torch.randn(8, generator=torch.Generator().manual_seed(self.first + index))
"""
    outcome = verify_splits(work, "Slow(0, 3_000_000)", "Slow(5_000_000, 100)", setup)
    answer = outcome.report["loaders"][0]["outcomes"]["split-leakage"]
    assert answer["outcome"] == "undecided" and "too few to rule out a leak; --scan" in answer["detail"], outcome.text


RESTARTED = """
import os, sys, torch
from torch.utils.data import DataLoader, TensorDataset, random_split
rows = TensorDataset(torch.randn(300, 6, generator=torch.Generator().manual_seed(0)))
train, valid = random_split(rows, [240, 60], torch.Generator().manual_seed(0) if "--seeded" in sys.argv else None)
train_loader, valid_loader = DataLoader(train, 10, shuffle=True), DataLoader(valid, 10)
model = torch.nn.Linear(6, 1)
optimizer, first = torch.optim.SGD(model.parameters(), lr=0.01), 0
if os.path.exists("last.pt"):
    weights, first = torch.load("last.pt")
    model.load_state_dict(weights)
for epoch in range(first, 6):
    for (batch,) in train_loader:
        model(batch).square().mean().backward()
        optimizer.step()
    torch.save((model.state_dict(), epoch + 1), "last.pt")
with torch.no_grad():
    print(sum(model(batch).sum() for (batch,) in valid_loader))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "expected"), [("--unseeded", "failed"), ("--seeded", "passed")])
def test_a_split_that_a_restart_draws_anew_leaks(work, flag, expected):
    work.write("train.py", RESTARTED)
    outcome = verify_script("train.py", flag, resume_with=("train.py", flag), timeout=20)
    answer = outcome.report["loaders"][0]["outcomes"]["split-leakage"]
    assert answer["outcome"] == expected and ("after the restart" in answer["detail"]) == (expected == "failed"), (
        outcome.text
    )


@pytest.mark.slow
def test_a_scan_of_a_command_compares_its_splits(work):
    work.write(
        "train.py",
        RESTARTED.replace("DataLoader(valid, 10)", "DataLoader(torch.utils.data.Subset(rows, range(60)), 10)"),
    )
    outcome = verify_script("train.py", "--seeded", scans=True, timeout=20)
    assert " of 60 evaluation samples are also in training" in outcome.finding("split-leakage")["evidence"][0], (
        outcome.text
    )


@pytest.mark.exhaustive
def test_factories_under_ranks(work):
    setup = "from torch.utils.data import DistributedSampler as shared"
    training = "DataLoader(TABLE[:200], 10, sampler=shared(TABLE[:200]))"
    evaluation = "DataLoader(TABLE[200:], 10, sampler=shared(TABLE[200:], shuffle=False, drop_last=True))"
    outcome = verify_splits(work, training, evaluation, setup, ranks=3)
    assert outcome.fired == {"inexact-evaluation"}, outcome.text
    assert outcome.finding("inexact-evaluation")["evidence"] == ["1 of 100 samples are never scored"]
