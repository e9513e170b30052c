"""With no loader object, the function or generator that feeds the model is found."""

import inspect

import pytest

from loadaudit.auditor.errors import Refusal
from loadaudit.runtime.sources.redirection import redirect
from tests.verify.forked import verify_script

START = """
    import itertools, numpy, torch
    TOKENS = torch.randint(256, (400_000,), generator=torch.Generator().manual_seed(1))
    model = torch.nn.Sequential(torch.nn.Embedding(256, 4), torch.nn.Linear(4, 1))
    def windows(offsets):
        return torch.stack([TOKENS[at : at + 16] for at in offsets])
    def step(batch):
        model(batch).sum().backward()
    """
FEEDS = {
    "get_batch()": """
    def get_batch():
        return windows(torch.randint(len(TOKENS) - 17, (4,)).tolist()), None
    def on_device(batch):
        return batch[0].clone()
    def mask(size):
        return torch.ones(size, 16)
    while True:
        batch = on_device(get_batch())
        mask(4)
        step(batch[:, :-1])
    """,
    "Feed.next_batch()": """
    class Feed:
        position = 0
        def next_batch(self):
            self.position = (self.position + 64) % 399_000
            return windows(range(self.position, self.position + 64, 16)).numpy()
    take = Feed().next_batch
    while True:
        step(torch.from_numpy(take()))
    """,
    "batches()": """
    def main():
        def batches():
            for start in range(0, 6400, 64):
                yield {"tokens": windows(range(start, start + 64, 16))}
        for epoch in range(99):
            for batch in batches():
                step(batch["tokens"])
    main()
    """,
}


def audit(work, loop, **options):
    work.write("train.py", START.rstrip(" ") + loop.lstrip("\n"))
    return verify_script("train.py", **{"batches": 20, "timeout": 12, **options})


@pytest.mark.parametrize("kind", FEEDS)
def test_the_source_is_found_and_no_helper_is_taken_for_one(work, kind):
    outcome = audit(work, FEEDS[kind])
    (loader,) = outcome.report["loaders"]
    assert (loader["kind"], loader["role"], outcome.code) == (kind, "training", 0), outcome.text
    assert loader["outcomes"]["duplicate-samples"]["outcome"] == "passed"


def test_a_function_that_is_told_its_step_is_never_drawn_ahead(work):
    loop = """
    def batch_for(number):
        return windows(range(64 * number, 64 * number + 64, 16))
    for number in range(5000):
        step(batch_for(number))
    """
    outcome = audit(work, loop, replay=True)
    assert not outcome.fired and outcome.report["loaders"][0]["account"]["repeated"] == 0, outcome.text


def test_one_function_serves_training_and_evaluation(work):
    loop = """
    def get_batch(split):
        return windows(torch.randint(len(TOKENS) - 17, (4,)).tolist())
    for number in itertools.count():
        if number % 10 == 0:
            with torch.no_grad():
                [model(get_batch("val")) for _ in range(3)]
        step(get_batch("train"))
    """
    loaders = audit(work, loop).report["loaders"]
    assert [(each["role"], each["kind"][:16]) for each in loaders] == [
        ("training", "get_batch('train"),
        ("evaluation", "get_batch('val')"),
    ]


def test_a_loop_that_makes_its_own_batches_is_ended_early_and_told_so(work):
    with pytest.raises(Refusal, match="move that into a function"):
        audit(work, "    while True:\n        step(TOKENS[:64].view(4, 16))\n")


@pytest.mark.slow
@pytest.mark.parametrize("compiled", ["model = torch.compile(model, backend='eager')", "step = compiled(step)"])
def test_under_torch_compile(work, compiled):
    loop = f"""
    compiled = torch.compile(backend="eager")
    {compiled}
    """
    outcome = audit(work, loop.rstrip(" ") + FEEDS["get_batch()"].lstrip("\n"), timeout=60)
    assert [(each["kind"], each["role"]) for each in outcome.report["loaders"]] == [("get_batch()", "training")]


@pytest.mark.slow
def test_a_loader_of_grain(work):
    loop = """
    import grain
    rows = grain.MapDataset.source(list(TOKENS[:3200].view(-1, 16).numpy()))
    for epoch in range(99):
        for batch in rows.shuffle(epoch).to_iter_dataset(grain.ReadOptions(0, 0)).batch(4):
            step(torch.from_numpy(batch))
    """
    outcome = audit(work, loop, batches=60, timeout=30)
    (loader,) = outcome.report["loaders"]
    assert (loader["line"], loader["account"]["distinct"], outcome.code) == (11, 200, 0), outcome.text


def test_a_redirected_function_keeps_its_closure_its_signature_and_every_name_for_it():
    offset = 5

    def add(number, *, times=2):
        return (number + offset) * times

    alias = add
    redirect(add, lambda *args, **kwargs: ("through us", add.__wrapped__(*args, **kwargs)))
    assert (alias(1), alias(1, times=3)) == (("through us", 12), ("through us", 18))
    assert list(inspect.signature(alias).parameters) == ["number", "times"]
