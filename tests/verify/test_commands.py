"""`verify -- COMMAND`: which loaders it sees, and what it says of them."""

import pytest

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify.safety import Move, moves_of
from tests.support import CASES
from tests.verify.forked import verify_script

BATCH_FUNCTION = """
    import sys, time
    def get_batch(split):
        time.sleep(0.02)
        return [split]
    for step in range(10**6):
        get_batch("train")
        time.sleep(0.005)
        if step == 12 and "fail" in sys.argv:
            raise KeyError("no such option")
    """


def test_training_and_validation_are_reported_apart_across_short_epochs(work):
    source = """
        import time, torch
        from torch.utils.data import DataLoader
        KEPT = []
        class Leaky(torch.utils.data.Dataset):
            def __len__(self):
                return 24
            def __getitem__(self, index):
                KEPT.append(open(__file__))
                return index
        class KeepsItsIterator(DataLoader):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
        def build(dataset):
            return KeepsItsIterator(dataset, batch_size=2, num_workers=1)
        train = build(range(20))
        validation = build(Leaky())
        torch.multiprocessing.set_sharing_strategy("file_descriptor")
        for epoch in range(10**6):
            assert sum(1 for batch in train if not time.sleep(0.002)) == 10
            with torch.no_grad():
                assert len(list(validation)) == 12
        """
    work.write("train.py", source)
    outcome = verify_script("train.py", replay=True, batches=30)
    first, second = outcome.report["loaders"]
    assert (first["name"], second["name"]) == ("train.py:14 via train.py:15", "train.py:14 via train.py:16"), (
        outcome.text
    )
    assert first["batches"] == 30 and first["timing"]["speedup"] and first["timing"]["epoch_start_ms"]
    assert not second["training"] and outcome.fired - {"data-bound"} == {"stream-leak"}
    assert "thread-leak" in outcome.skipped


@pytest.mark.exhaustive
def test_source_covers_a_plain_function_in_the_script(work):
    work.write("train.py", BATCH_FUNCTION)
    outcome = work.verify("--replay", "--batches", "20", "--source", "train:get_batch", "--", "python", "train.py")
    (loader,) = outcome.report["loaders"]
    assert (loader["name"], loader["timing"]["verdict"]) == ("train.py:2", "input-bound"), outcome.text
    assert (loader["hot_lines"][0]["line"], loader["hot_lines"][0]["kind"]) == (3, "wait")
    assert "train.py:3" in loader["next_step"]


def test_source_covers_an_imported_generator(work):
    work.write("data.py", "class Feed:\n    def batches(self):\n        yield from range(7)\n")
    work.write("train.py", "from data import Feed\nwhile True:\n    assert len(list(Feed().batches())) == 7\n")
    outcome = work.verify("--replay", "--batches", "20", "--source", "data:Feed.batches", "--", "python", "train.py")
    assert (outcome.code, outcome.report["loaders"][0]["batches"]) == (0, 20), outcome.text


@pytest.mark.slow
def test_a_native_operator_that_holds_the_gil_is_blamed_and_not_the_next_call(work):
    source = """
        def get_batch(base):
            power = base ** 150_000
            size = abs(base)
            return min(size, 1)
        while True:
            get_batch(12345)
        """
    work.write("train.py", source)
    outcome = work.verify("--batches", "12", "--source", "train:get_batch", "--", "python", "train.py")
    hottest = outcome.report["loaders"][0]["hot_lines"][0]
    assert (hottest["line"], hottest["kind"]) == (2, "cpu"), outcome.text


def test_the_commands_own_failure_is_shown_as_it_is(work):
    work.write("train.py", BATCH_FUNCTION)
    outcome = work.verify("--source", "train:get_batch", "--", "python", "train.py", "fail")
    assert outcome.code == 2 and "KeyError: 'no such option'" in outcome.text and not outcome.measured
    assert not outcome.report["passed"]


def test_an_error_in_the_loader_is_a_crash(work):
    work.write("train.py", "def get_batch(n):\n    return 1 / n\nfor n in range(9, -1, -1):\n    get_batch(n)\n")
    outcome = work.verify("--source", "train:get_batch", "--", "python", "train.py")
    assert (outcome.code, outcome.finding("crash")["line"]) == (1, 2), outcome.text


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        (["python", "-c", "print('hello')"], "--source"),
        (["python", "-c", "import time; time.sleep(99)"], "--timeout"),
        (["python", "-c", "raise SystemExit('bad config')"], "bad config"),
        (["python", "-I", "-c", ""], "-I"),
        (["no-such-program"], "cannot run"),
    ],
)
def test_no_loader_seen(work, command, hint):
    outcome = work.verify("--timeout", "2", "--", *command)
    assert outcome.code == 2 and hint in outcome.text


@pytest.mark.exhaustive
def test_the_straggler_is_named(work):
    source = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                time.sleep(0.03 * dist.get_rank())
                return index
        sampler = torch.utils.data.DistributedSampler(Rows())
        for batch in torch.utils.data.DataLoader(Rows(), sampler=sampler):
            dist.all_reduce(batch)
        """
    work.write("train.py", source)
    launcher = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    outcome = work.verify("--batches", "20", "--timeout", "12", "--", *launcher, "train.py")
    assert (outcome.code, outcome.report["loaders"][0]["straggler"]) == (0, 1), outcome.text


@pytest.mark.exhaustive
def test_ranks_that_the_script_spawns_itself(work):
    source = """
        import torch, torch.distributed as dist
        def train(rank):
            dist.init_process_group("gloo", "file://" + __file__ + ".store", rank=rank, world_size=2)
            for batch in torch.utils.data.DataLoader(range(10_000), batch_size=2, num_workers=1):
                dist.all_reduce(batch)
        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
        """
    work.write("train.py", source)
    outcome = work.verify("--batches", "20", "--timeout", "12", "--", "python", "train.py")
    assert outcome.fired == {"duplicate-samples"} and len(outcome.report["loaders"][0]["ranks"]) == 2, outcome.text


def test_a_hang_in_a_commands_loader(work):
    work.write(
        "train.py",
        "import time\ndef get_batch(n):\n    time.sleep(n // 5 * 99)\nfor n in range(9):\n    get_batch(n)\n",
    )
    outcome = work.verify("--timeout", "2", "--source", "train:get_batch", "--", "python", "train.py")
    assert (outcome.code, outcome.finding("hang")["line"]) == (1, 3), outcome.text


@pytest.mark.exhaustive
def test_a_lightning_trainer(work):
    markers = work.copy_case(CASES / "frameworks" / "lightning_trainer.py")
    checkpoint = work.write("checkpoints/last.ckpt", b"a week of training")
    outcome = verify_script("lightning_trainer.py", replay=True, batches=30, timeout=30)
    train, validation = outcome.report["loaders"]
    assert [(train["hot_lines"][0]["path"], train["hot_lines"][0]["line"])] == list(markers), outcome.text
    assert train["line"] != validation["line"] and not validation["training"]
    assert {each["check"] for each in outcome.measured} == {"data-bound"}
    assert checkpoint.read_bytes() == b"a week of training"


TRAINING = """
    import time, torch
    from torch.utils.data import DataLoader
    rows = torch.randn(4000, 4)
    for batch in DataLoader(rows[:120]):
        time.sleep(0.002)
    model = torch.nn.Linear(4, 1)
    train = DataLoader(rows, batch_size=4)
    test = DataLoader(rows, batch_size=8)
    for batch in train:
        model(batch).sum().backward()
    """


def test_a_statistics_pass_does_not_end_the_run_and_an_unused_loader_is_read(work):
    work.write("train.py", TRAINING)
    outcome = verify_script("train.py", batches=20)
    roles = [(each["line"], each["role"]) for each in outcome.report["loaders"]]
    assert roles == [(7, "training"), (4, "other"), (8, "other")]
    assert "had not come to train.py:8" in outcome.text and "epoch of train.py:7 was cut short" in outcome.text


def test_a_loader_that_a_finished_command_never_used_is_named(work):
    work.write("train.py", TRAINING.replace("4000", "130"))
    outcome = verify_script("train.py", batches=200)
    assert {"check": "loader", "reason": "train.py:8 was made, but never ran"} in outcome.report["not_checked"]


def test_loader_names_the_one_to_audit(work):
    work.write("train.py", TRAINING)
    assert [each["line"] for each in verify_script("train.py", loader="train.py:4").report["loaders"]] == [4]
    with pytest.raises(Refusal, match=r"loaders were made at train\.py:4, train\.py:7"):
        verify_script("train.py", loader="train.py:3")


@pytest.mark.exhaustive
def test_a_command_that_never_trains_says_where_it_was_ended(work):
    work.write("train.py", "import torch\nfor batch in torch.utils.data.DataLoader(range(10**9)):\n    pass\n")
    outcome = verify_script("train.py", batches=20, timeout=2)
    assert outcome.code == 0 and "ended at train.py:2, whose batches no backward pass" in outcome.text


@pytest.mark.parametrize("ending", ["assert step < 3, 'loss is NaN'", "step < 3 or sys.exit('loss is NaN')"])
def test_a_script_that_dies_behind_a_pipe_is_a_failed_run(work, ending):
    work.write("train.py", f"import sys\ndef get(): pass\nfor step in range(9):\n    get()\n    {ending}\n")
    outcome = work.verify("--source", "train:get", "--", "bash", "-c", "python train.py | cat")
    assert outcome.code == 2 and "loss is NaN" in outcome.report["failure"], outcome.text


def test_source_covers_a_generator_that_the_script_calls_once(work):
    work.write("train.py", "def batches():\n    yield from range(1000)\nfor batch in batches():\n    pass\n")
    outcome = work.verify("--batches", "20", "--source", "train.py:batches", "--", "python", "train.py")
    assert (outcome.code, outcome.report["loaders"][0]["batches"]) == (0, 20), outcome.text


def test_torchdata_nodes(work):
    source = """
        import time, torch, torchdata.nodes as nodes
        def decode(index):
            time.sleep(0.01)
            return torch.full((4,), float(index))
        model = torch.nn.Linear(4, 1)
        for batch in nodes.Loader(nodes.Mapper(nodes.IterableWrapper(range(9999)), decode)):
            model(batch).sum().backward()
        """
    work.write("train.py", source)
    (loader,) = verify_script("train.py", replay=True, batches=20).report["loaders"]
    assert (loader["kind"], loader["line"], loader["hot_lines"][0]["line"]) == ("Loader", 6, 3)
    assert loader["timing"]["verdict"] == "input-bound"


def test_nothing_that_is_timed_was_made_under_the_tracer(work):
    source = """
        import sys, time, torch
        class Rows(torch.utils.data.IterableDataset):
            def __iter__(self):
                while True:
                    is_traced = sys.monitoring.get_events(4) if hasattr(sys, "monitoring") else sys.gettrace()
                    time.sleep(0.12 if is_traced else 0)
                    yield torch.ones(1)
        model = torch.nn.Linear(1, 1)
        for batch in torch.utils.data.DataLoader(Rows(), num_workers=1, prefetch_factor=8):
            model(batch).sum().backward()
        """
    work.write("train.py", source)
    (loader,) = verify_script("train.py", batches=20).report["loaders"]
    assert loader["timing"]["wait_ms"]["p50"] < 100


@pytest.mark.parametrize("statement", ["data.set_epoch(epoch)", "pass"])
def test_kept_workers_are_not_advised_where_they_would_miss_the_epoch(work, situations, statement):
    source = f"""
        import time, torch
        class Rows(torch.utils.data.IterableDataset):
            epoch = 0
            def set_epoch(self, epoch):
                self.epoch = epoch
            def __iter__(self):
                return iter(range(self.epoch, self.epoch + 8))
        data = Rows()
        loader = torch.utils.data.DataLoader(data, num_workers=1)
        for epoch in range(7):
            {statement}
            for batch in loader:
                time.sleep(0.002)
        """
    work.write("train.py", source)
    verify_script("train.py", replay=True, batches=20)
    assert "put `dataset.epoch` in shared memory" in situations[0].obstacle_to({Move.PERSISTENCE}).words


@pytest.mark.parametrize(("statement", "named"), [("pass", None), ("self.reads += 1", "`dataset.reads`")])
def test_only_what_a_fetch_counts_stands_in_the_way_of_workers(work, situations, statement, named):
    source = f"""
        import time, torch
        class Rows(torch.utils.data.Dataset):
            def __init__(self):
                self.epoch = self.reads = 0
            def __len__(self):
                return 12
            def __getitem__(self, index):
                {statement}
                return index + self.epoch + self.reads
        data = Rows()
        sampler = torch.utils.data.DistributedSampler(data, 1, 0)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for epoch in range(20):
            sampler.set_epoch(epoch)
            data.epoch = epoch
            for batch in loader:
                time.sleep(0.005)
        """
    work.write("train.py", source)
    verify_script("train.py", replay=True, batches=40)
    obstacle = situations[0].obstacle_to(moves_of(0, 2))
    assert named in obstacle.words if named else obstacle is None


def test_an_iterator_ends_when_the_loop_lets_go_of_it(work):
    """In a reference cycle it would wait for the garbage collector, and then for 5 s on each worker."""
    source = """
        import gc, weakref, torch
        gc.disable()
        loader = torch.utils.data.DataLoader(torch.arange(64.0), batch_size=4, num_workers=1)
        for epoch in range(2):
            batches = iter(loader)
            next(batches)
            reference = weakref.ref(batches)
            del batches
            assert reference() is None, "the iterator is still held"
        """
    work.write("train.py", source)
    outcome = verify_script("train.py")
    assert outcome.report["failure"] is None and outcome.report["loaders"][0]["batches_delivered"] == 2, outcome.text
