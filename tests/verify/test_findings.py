"""Findings that name the cause, and the ranks that nobody asked for."""

import pytest

from loadaudit.runtime.timing.stages import SENDING
from tests.support import CASES, ROOT
from tests.verify.forked import verify_factory

HEADER = "import random, time, numpy, torch\nfrom torch.utils.data import DataLoader, Dataset\n"
ROWS = """class Rows(Dataset):
    def __init__(self):
        self.seed, self.dice = 3, random.Random(0)
    def __len__(self):
        return 64
    def __getitem__(self, index):
        {}
        return torch.tensor([index, {}])
def make():
    return DataLoader(Rows(), batch_size=4, num_workers=2)
"""


@pytest.mark.parametrize(
    ("statement", "draw", "lines"),
    [
        ("offset = self.seed", "self.dice.random()", [5]),
        ("numpy.random.seed(self.seed)", "numpy.random.rand()", [9]),
        ("numpy.random.seed(self.seed + index)", "numpy.random.rand()", []),
        ("self.dice.seed(index)", "self.dice.random()", []),
    ],
)
@pytest.mark.exhaustive
def test_only_a_call_seeds_and_only_a_seed_that_varies_is_an_excuse(work, statement, draw, lines):
    work.write("rows.py", HEADER + ROWS.format(statement, draw))
    outcome = verify_factory("rows.py:make")
    assert [each["line"] for each in outcome.measured] == lines, outcome.text


def test_an_object_that_pickles_but_cannot_be_loaded(work):
    proxy = "class Options:\n    def __init__(self):\n        self.own = {}\n"
    proxy += "    def __getattr__(self, name):\n        return getattr(self.own, name)\n"
    work.write("rows.py", HEADER + proxy + ROWS.format("pass", 0).replace("random.Random(0)", "Options()"))
    assert (
        "`dataset.dice` pickles but cannot be loaded"
        in verify_factory("rows.py:make").finding("unpicklable")["message"]
    )


@pytest.mark.parametrize(
    ("use", "fires"),
    [
        ("yield from (job.result() for job in jobs if job.exception() is None)", True),
        ("yield from (job.result() for job in jobs[1:])", True),
        ("yield from (print(job.exception()) or 1 for job in jobs)", False),
    ],
)
def test_failed_futures_that_are_passed_over(work, use, fires):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        def make():
            with ThreadPoolExecutor(2) as pool:
                jobs = [pool.submit(lambda row: 1 / row, row) for row in range(9)]
                {use}
        """
    work.write("rows.py", source)
    assert verify_factory("rows.py:make").fired == ({"swallowed-exception"} if fires else set())


@pytest.mark.exhaustive
def test_a_loader_that_asks_for_its_rank_is_run_as_three(work):
    work.copy_case(CASES / "samples" / "ranks_sampler_seed.py")
    outcome = work.verify("ranks_sampler_seed.py:make_loader")
    account = outcome.report["loaders"][0]["account"]
    assert [account[name] for name in ("expected", "delivered", "distinct", "missing")] == [120, 120, 87, 33]
    assert len(account["readers"]) == 3 and "own seed" in account["cause"]


def test_a_loader_that_asks_only_to_log_is_not_blamed_for_ranks_that_nobody_asked_for(work):
    source = """
        import os, torch
        def make():
            if os.environ.get("RANK", "0") == "0":
                print("loading")
            return torch.utils.data.DataLoader(range(64), batch_size=4, shuffle=True)
        """
    work.write("rows.py", source)
    outcome = verify_factory("rows.py:make", timed=True)
    assert not outcome.measured and "asks for its rank but does not shard" in outcome.text


@pytest.mark.exhaustive
def test_each_transform_is_named_with_its_line_and_its_share(work):
    source = """
        import functools, time, torch
        class Wait:
            def __init__(self, seconds):
                self.seconds = seconds
            def __call__(self, image):
                time.sleep(self.seconds)
                return image
        class Crop(Wait):
            pass
        def blur(image):
            time.sleep(0.03)
            return image
        class Rows(torch.utils.data.Dataset):
            def __init__(self, steps):
                self.steps = steps
            def __len__(self):
                return 400
            def __getitem__(self, index):
                time.sleep(0.01)
                for step in self.steps:
                    index = step(index)
                return index
        def make():
            steps = [
                Crop(0.02),
                blur,
                Wait(0.04),
            ]
            return torch.utils.data.DataLoader(Rows(steps), batch_size=2, num_workers=2, collate_fn=list)
        """
    work.write("rows.py", source)
    stages = verify_factory("rows.py:make", batches=20, timed=True).report["loaders"][0]["stages"]
    stages = [each for each in stages if each["name"] != SENDING.name][:4]  # It grows with the machine's load.
    assert [(each["name"], each["line"]) for each in stages] == [
        ("Wait", 27),
        ("blur", 26),
        ("Crop", 25),
        ("reading", None),
    ]
    shares = [each["share"] for each in stages]
    assert [each / sum(shares) for each in shares] == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.07)
    assert {each["kind"] for each in stages} == {"wait"}


@pytest.mark.slow
def test_the_demo_blames_the_function_that_waits_and_its_shards_bound_the_workers(work, situations):
    work.copy_case(ROOT / "examples" / "shards.py")
    (loader,) = verify_factory("shards.py:make_loader", "shards.py:train_step", batches=60).report["loaders"]
    assert "fetch_image" in [each["name"] for each in loader["stages"]]
    assert loader["hot_lines"][0]["function"] == "fetch_image" and [each.shards for each in situations] == [4]


POOLED = """import io, itertools, pyarrow.csv
from torch.utils.data import DataLoader, Dataset
TABLE = b"1.5,2.5\\n" * 1_000_000
class Rows(Dataset):
    fetches = itertools.count()
    def __len__(self):
        return 32
    def __getitem__(self, index):
        if next(self.fetches) % 8 == 0:
            pyarrow.csv.read_csv(io.BytesIO(TABLE))
        return index
def make():
    return DataLoader(Rows(), num_workers=2)
"""


@pytest.mark.slow
def test_a_pool_that_works_only_when_a_file_is_read_does_not_compete(work):
    work.write("rows.py", POOLED)
    assert verify_factory("rows.py:make").measured == []
