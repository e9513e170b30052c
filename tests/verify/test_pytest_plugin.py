import pytest


@pytest.fixture(autouse=True)
def _no_cache_beside_the_tests(monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:cacheprovider -p no:xdist")


@pytest.mark.slow
def test_the_fixture_fails_with_the_findings(pytester):
    pytester.makepyfile(
        """
        from torch.utils.data import DataLoader

        def test_healthy(verify_loader):
            report = verify_loader(DataLoader(range(16), batch_size=2, num_workers=1), step=lambda batch: None)
            assert report.loaders[0].timing.speedup

        def test_leaky(verify_loader):
            kept = []
            def rows():
                kept.append(open(__file__))
                yield from range(4)
            verify_loader(rows)

        def test_unsharded(verify_loader):
            verify_loader(lambda: DataLoader(range(64), batch_size=2), ranks=2)

        def test_leaking_split(verify_loader):
            rows = [f"a sentence that is numbered {number}" for number in range(40)]
            verify_loader(lambda: DataLoader(rows[:32], 4), evaluation=[lambda: DataLoader(rows[24:], 4)])
        """
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=3)
    result.stdout.fnmatch_lines(["*8 of 16 evaluation samples are also in training*"])
    result.stdout.fnmatch_lines(["*.py:10:9: LA905*", "*open files*1, 2, 3*", "*LA910*", "*64 of 128 samples*"])


@pytest.mark.exhaustive
def test_the_fixture_works_once_a_fork_cannot_use_the_gpu(pytester):
    pytester.makepyfile(
        """
        import os
        import pytest
        import torch
        from torch.utils.data import DataLoader

        # A driver that this process has started, and that fails in its forks.
        OWNER = os.getpid()
        torch.cuda.is_available = lambda: True
        torch.cuda._is_in_bad_fork = lambda: os.getpid() != OWNER
        torch.cuda._lazy_init = lambda: None

        def asks():
            assert not torch.cuda.is_available()
            return DataLoader(range(8), pin_memory=True)

        def needs():
            torch.cuda._lazy_init()
            return DataLoader(range(8))

        def test_a_loader_that_only_pins(verify_loader):
            assert "without the GPU" in verify_loader(lambda: asks()).messages[-1]

        def test_a_function_that_needs_the_gpu(verify_loader):
            assert "in a new process" in verify_loader(needs, ignore=["LA101"]).messages[-1]

        def test_a_lambda_that_needs_the_gpu(verify_loader):
            with pytest.raises(pytest.fail.Exception, match="needs the GPU"):
                verify_loader(lambda: needs())
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=3)


@pytest.mark.slow
def test_the_flag_fails_only_the_test_that_leaves_torch_patched(pytester):
    pytester.makepyfile(
        """
        import torch
        from torch.utils.data._utils import worker

        def test_tidy(monkeypatch):
            monkeypatch.setattr(torch, "load", lambda: None)
            torch.optim.SGD([torch.ones(1)])
            list(torch.utils.data.DataLoader(range(4), num_workers=1))

        def test_leaky():
            worker._worker_loop = lambda: None

        def test_later():
            pass
        """
    )
    assert pytester.runpytest_subprocess().ret == 0
    result = pytester.runpytest_subprocess("--loadaudit-patches")
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(
        ["*left torch patched: torch.utils.data._utils.worker._worker_loop", "FAILED*test_leaky*"]
    )


def test_it_imports_nothing_when_unused(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("loadaudit", "torch", "libcst"))}
            assert ours == {"loadaudit", "loadaudit.auditor", "loadaudit.auditor.testing",
                            "loadaudit.auditor.testing.plugin"}
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
