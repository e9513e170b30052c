"""A command's evaluation and second epoch are reached, however long its training epoch is."""

import pytest

from loadaudit.auditor.verify.isolation.views import IsolationOptions
from tests.verify.forked import verify_script

pytestmark = pytest.mark.slow

DATA = """
    import sys, time, torch
    from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset
    class HeldOut(IterableDataset):
        def __iter__(self):
            for row in torch.randn(32, 4, generator=torch.Generator().manual_seed(1)):
                yield {"rows": row.clone()}
    rows = torch.randn(100_000, 4)
    model = torch.nn.Linear(4, 1)
    def step(batch):
        model(batch).sum().backward()
        time.sleep(0.005)
    def evaluate(loader):
        with torch.no_grad():
            for batch in loader:
                model(batch["rows"])
    """


def audit(work, loop, **options):
    work.write("train.py", DATA.rstrip(" ") + loop.lstrip("\n"))
    return verify_script("train.py", **{"batches": 20, "timeout": 30, **options})


def roles(outcome):
    return [each["role"] for each in outcome.report["loaders"]]


@pytest.mark.parametrize(("statement", "fired"), [("pass", {"repeated-randomness"}), ("tell(epoch)", set())])
def test_set_epoch_is_judged_on_a_second_epoch(work, statement, fired):
    loop = f"""
    sampler = DistributedSampler(rows, 1, 0)
    tell, loader = sampler.set_epoch, DataLoader(rows, 4, sampler=sampler)
    for epoch in range(3):
        {statement}
        for batch in loader:
            step(batch)
    """
    outcome = audit(work, loop)
    assert outcome.fired == fired and "repeated-randomness" in outcome.report["checks"], outcome.text


def test_persistent_workers_are_judged_on_a_second_epoch(work):
    loop = """
    class Scaled(torch.utils.data.Dataset):
        scale = 1
        def __init__(self):
            self.scale = 1
        def __len__(self):
            return len(rows)
        def __getitem__(self, index):
            return rows[index] * self.scale
    data = Scaled()
    loader = DataLoader(data, 4, shuffle=True, num_workers=1, persistent_workers=True)
    for epoch in range(3):
        data.scale = 1 + epoch
        for batch in loader:
            step(batch)
    """
    assert audit(work, loop).fired == {"stale-worker-state"}


def test_a_loop_that_works_its_epoch_out_from_the_step_is_not_blamed_for_our_cut(work):
    loop = """
    sampler = DistributedSampler(rows, 1, 0)
    loader, steps = DataLoader(rows, 4, sampler=sampler), 0
    while steps < 10**6:
        sampler.set_epoch(steps // len(loader))
        for batch in loader:
            step(batch)
            steps += 1
    """
    outcome = audit(work, loop)
    assert not outcome.fired and "order changes" not in outcome.text, outcome.text


def test_a_sampler_that_counts_its_own_epochs_gets_to_its_end(work):
    loop = """
    class Order(torch.utils.data.Sampler):
        epoch = 0
        def __len__(self):
            return len(rows)
        def __iter__(self):
            yield from torch.randperm(len(rows), generator=torch.Generator().manual_seed(self.epoch)).tolist()
            self.epoch += 1
    loader = DataLoader(rows, 4, sampler=Order())
    for epoch in range(3):
        for batch in loader:
            step(batch)
    """
    outcome = audit(work, loop)
    assert not outcome.fired and "the order changes over 2 epochs" in outcome.text, outcome.text


def test_an_evaluation_by_steps_is_read_without_the_command(work):
    loop = """
    held_out = DataLoader(HeldOut(), 4, num_workers=2)
    for number, batch in enumerate(DataLoader(rows, 4), start=1):
        step(batch)
        if number % 5000 == 0:
            evaluate(held_out)
    """
    outcome = audit(work, loop)
    assert outcome.fired == {"duplicate-samples"} and roles(outcome) == ["training", "other"], outcome.text


def test_a_loader_that_is_not_ready_yet_is_no_crash(work):
    loop = """
    class Later(IterableDataset):
        def __iter__(self):
            return iter(self.prepared)
    later = DataLoader(Later())
    for batch in DataLoader(rows, 4):
        step(batch)
    """
    outcome = audit(work, loop)
    assert outcome.code == 0 and "it failed when loadaudit read it: AttributeError" in outcome.text, outcome.text


def test_a_command_that_fails_after_our_cut_keeps_its_results(work):
    loop = """
    loader = DataLoader(rows, 4)
    for epoch in range(3):
        assert sum(1 for batch in loader if not step(batch)) == len(loader)
    """
    outcome = audit(work, loop)
    assert outcome.code == 0 and "may be the cut's doing" in outcome.text, outcome.text
    assert {"duplicate-samples", "lost-samples"} <= set(outcome.report["checks"])


def test_without_isolation_no_epoch_is_cut(work):
    loop = """
    for epoch in range(3):
        for batch in DataLoader(rows, 4):
            step(batch)
        torch.save(model.state_dict(), "last.pt")
    """
    outcome = audit(work, loop, isolation=IsolationOptions(enabled=False))
    assert outcome.code == 0 and not (work.folder / "last.pt").exists(), outcome.text


def test_an_error_in_the_evaluation_loader_is_a_crash(work):
    loop = """
    for epoch in range(3):
        for batch in DataLoader(rows, 4):
            step(batch)
        evaluate(DataLoader(range(9), collate_fn=lambda batch: 1 / 0))
    """
    assert audit(work, loop).fired == {"crash"}


def test_loader_reaches_an_evaluation_behind_a_long_epoch(work):
    loop = """
    for epoch in range(3):
        for batch in DataLoader(rows, 4):
            step(batch)
        evaluate(DataLoader(HeldOut(), 4, num_workers=2))
    """
    outcome = audit(work, loop, loader="train.py:19")
    assert outcome.fired == {"duplicate-samples"} and roles(outcome) == ["evaluation"], outcome.text


def test_lightning_validates_and_goes_on_though_it_stops_early_by_a_metric(work):
    loop = """
    import lightning
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = model
        def training_step(self, batch):
            return self.layer(batch).sum()
        def validation_step(self, batch):
            self.log("loss", self.layer(batch["rows"]).sum())
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.001)
    stopping = lightning.pytorch.callbacks.EarlyStopping("loss")
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, logger=False, callbacks=[stopping])
    trainer.fit(Model(), DataLoader(rows, 4, shuffle=True), DataLoader(HeldOut(), 4, num_workers=2))
    """
    outcome = audit(work, loop, timeout=60)
    assert outcome.fired == {"duplicate-samples"} and roles(outcome) == ["training", "evaluation"], outcome.text
    assert "32 of 64 samples in an epoch" in outcome.text and "the order changes over 2 epochs" in outcome.text


@pytest.mark.parametrize(
    "schedule",
    ["eval_strategy='epoch'", pytest.param("eval_strategy='steps', eval_steps=5000", marks=pytest.mark.exhaustive)],
)
def test_trainer_evaluates_by_epochs_or_by_steps(work, schedule):
    loop = f"""
    from transformers import Trainer, TrainingArguments
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = model
        def forward(self, rows):
            return {{"loss": self.layer(rows).square().mean()}}
    arguments = TrainingArguments(
        "out", use_cpu=True, gradient_accumulation_steps=2, report_to=[], disable_tqdm=True, {schedule}
    )
    training = torch.utils.data.StackDataset(rows=rows)
    Trainer(Model(), arguments, train_dataset=training, eval_dataset=HeldOut()).train()
    """
    outcome = audit(work, loop, timeout=60)
    assert not outcome.fired and roles(outcome) == ["training", "evaluation"], outcome.text
    assert outcome.report["loaders"][1]["account"]["delivered"] == 32
    assert "the order changes over 2 epochs" in outcome.text


def test_fifty_loaders_that_are_alike_give_a_short_report(work):
    loop = """
    tests = [DataLoader(torch.utils.data.StackDataset(rows=rows[: 8 + 4 * n]), 4) for n in range(50)]
    for epoch in range(3):
        for batch in DataLoader(rows, 4):
            step(batch)
        for each in tests:
            evaluate(each)
    """
    outcome = audit(work, loop, batches=60)
    assert roles(outcome) == ["training", *["evaluation"] * 50]
    assert outcome.text.count("Not checked") < 8 and outcome.text.count("\n") < 70, outcome.text


@pytest.mark.parametrize(
    ("in_loop", "otherwise", "answer"),
    [
        ("if count % 5000 == 4999: validate()", "pass", "undecided"),
        pytest.param("pass", "validate()", "not-applicable", marks=pytest.mark.exhaustive),
    ],
)
def test_a_loader_that_would_be_made_later_leaves_the_splits_undecided(work, in_loop, otherwise, answer):
    loop = f"""
    def validate():
        evaluate(DataLoader(HeldOut(), 4))
    def batches():
        while True:
            yield from DataLoader(rows, 4, shuffle=True)
    if len(rows):
        for count, batch in enumerate(batches()):
            step(batch)
            {in_loop}
    else:
        {otherwise}
    """
    outcome = audit(work, loop)
    found = outcome.report["loaders"][0]["outcomes"]["split-leakage"]
    assert found["outcome"] == answer and not outcome.fired, outcome.text
    assert ("train.py:24, which makes another loader" in outcome.text) is (answer == "undecided"), outcome.text


@pytest.mark.exhaustive
def test_a_sampler_of_ten_billion_draws_is_not_called_a_part_of_its_dataset(work):
    loop = """
    sampler = torch.utils.data.RandomSampler(rows[:50], replacement=True, num_samples=10**10)
    for epoch in range(2):
        for batch in DataLoader(rows[:50], 4, sampler=sampler):
            step(batch)
    """
    outcome = audit(work, loop)
    assert "draws with replacement" in outcome.text and " of 50 samples" not in outcome.text, outcome.text
