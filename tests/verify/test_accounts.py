"""Loaders that the generated pipelines do not cover, end to end."""

import pytest

from loadaudit.auditor.ledger import compare as comparing
from loadaudit.auditor.ledger.answers import Same, Unknown
from loadaudit.auditor.ledger.counting import bare_counts
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.verify.accounts import resumes
from tests.verify.forked import verify_factory, verify_script

UNSHARDED = """
    import torch
    class Rows(torch.utils.data.IterableDataset):
        def __iter__(self):
            for number in range(64):
                yield f"private text {number}"
    def make():
        return torch.utils.data.DataLoader(Rows(), batch_size=4, num_workers=2)
    """


def outcome_of(outcome, check, loader=0):
    return outcome.report["loaders"][loader]["outcomes"][check]


def test_a_comparison_that_always_says_the_same_would_miss_a_fault(work, monkeypatch):
    """Nothing but `compare` decides a repeat, so every test of one rests on it."""
    work.write("rows.py", UNSHARDED)
    assert verify_factory("rows.py:make").fired == {"duplicate-samples"}
    monkeypatch.setattr(comparing, "_balance", lambda given, *rest: Same(bare_counts(given)))
    assert not verify_factory("rows.py:make").fired


@pytest.mark.parametrize("shows_samples", [False, True])
def test_a_samples_text_is_in_the_report_only_on_request(work, shows_samples):
    work.write("rows.py", UNSHARDED)
    outcome = verify_factory("rows.py:make", shows_samples=shows_samples)
    assert ("private text" in str(outcome.report)) is shows_samples
    assert outcome.report["loaders"][0]["account"]["examples"]


def test_a_resume_whose_next_order_cannot_be_compared_is_undecided(work, monkeypatch):
    source = """
        import random
        class Rows:
            epoch = position = 0
            def __iter__(self):
                order = random.Random(self.epoch).sample(range(64), 64)
                while self.position < 64:
                    self.position += 4
                    yield [f"row {number}" for number in order[self.position - 4 : self.position]]
                self.epoch, self.position = self.epoch + 1, 0
            def state_dict(self):
                return {"epoch": self.epoch, "position": self.position}
            def load_state_dict(self, state):
                vars(self).update(state)
        """
    work.write("rows.py", source)
    assert outcome_of(verify_factory("rows.py:Rows"), "broken-resume")["outcome"] == "passed"

    def blind_to_order(given, due, aspect, *terms):
        return Unknown("no order") if aspect is Aspect.ORDER else comparing.compare(given, due, aspect, *terms)

    monkeypatch.setattr(resumes, "compare", blind_to_order)
    assert outcome_of(verify_factory("rows.py:Rows"), "broken-resume")["outcome"] == "undecided"


def test_a_grain_loader_is_counted_and_resumed(work):
    source = """
        import grain
        def make():
            rows = grain.MapDataset.source([f"row {number}" for number in range(64)]).shuffle(seed=1)
            return rows.batch(4).to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        """
    work.write("rows.py", source)
    outcome = verify_factory("rows.py:make")
    assert outcome.report["loaders"][0]["account"]["distinct"] == 64, outcome.text
    assert outcome_of(outcome, "broken-resume")["outcome"] == "passed", outcome.text


@pytest.mark.parametrize(
    ("stream", "expected"), [("itertools.count()", "passed"), ("itertools.repeat(7)", "undecided")]
)
def test_an_endless_stream_says_how_far_it_was_read_and_gets_no_advice_to_read_on(work, stream, expected):
    work.write("rows.py", f"import itertools\ndef make():\n    for n in {stream}:\n        yield [f'row {{n}}']\n")
    outcome = verify_factory("rows.py:make", batches=20)
    assert outcome_of(outcome, "duplicate-samples")["outcome"] == expected, outcome.text
    assert outcome_of(outcome, "lost-samples")["outcome"] == "undecided" and "--batches" not in outcome.text
    assert "521" in outcome_of(outcome, "duplicate-samples")["detail"]


@pytest.mark.parametrize(("sets_epoch", "expected"), [(True, set()), (False, {"repeated-randomness"})])
def test_a_loop_that_goes_round_its_data_loader_has_an_epoch_for_each_round(work, sets_epoch, expected):
    source = f"""
        import itertools, random, torch
        class Order:
            epoch = 0
            def __iter__(self):
                order = list(range(64))
                random.Random(self.epoch).shuffle(order)
                return iter(order)
        def make():
            order = Order()
            loader = torch.utils.data.DataLoader(torch.arange(64.0), batch_size=4, sampler=order)
            class Rounds:
                def __iter__(self):
                    for epoch in itertools.count():
                        order.epoch = epoch * {sets_epoch}
                        yield from loader
            return Rounds()
        """
    work.write("rows.py", source)
    outcome = verify_factory("rows.py:make", batches=60)
    assert outcome.fired == expected and outcome.report["loaders"][0]["account"]["distinct"] == 64, outcome.text


@pytest.mark.parametrize(("masks", "expected"), [(True, "passed"), (False, "failed")])
def test_nan_is_a_fault_only_where_it_spoils_the_loss(work, masks, expected):
    source = f"""
        import torch
        rows, model = torch.randn(400, 4), torch.nn.Linear(4, 1)
        rows[50, 0] = float("nan")
        for batch in torch.utils.data.DataLoader(rows, batch_size=4):
            model(batch.nan_to_num() if {masks} else batch).sum().backward()
        """
    work.write("train.py", source)
    assert outcome_of(verify_script("train.py"), "bad-samples")["outcome"] == expected


@pytest.mark.parametrize("workers", [0, 2])
def test_a_crash_names_the_sample_and_its_file(work, workers):
    source = f"""
        import torch
        class Rows:
            def __len__(self):
                return 16
            def __getitem__(self, index):
                with open(f"rows/{{index}}.txt") as file:
                    return float(file.read())
        def make():
            return torch.utils.data.DataLoader(Rows(), batch_size=4, num_workers={workers})
        """
    work.write("rows.py", source)
    for index in range(16):
        work.write(f"rows/{index}.txt", "n/a" if index == 9 else "1")
    assert "the sample: index 9, the file rows/9.txt" in verify_factory("rows.py:make").finding("crash")["evidence"]


def test_a_check_that_is_not_selected_is_not_run(work):
    work.write("rows.py", UNSHARDED)
    work.write("pyproject.toml", '[tool.loadaudit]\nselect = ["stream-leak"]\n')
    (loader,) = verify_factory("rows.py:make").report["loaders"]
    assert list(loader["outcomes"]) == ["stream-leak"] and loader["account"] is None
