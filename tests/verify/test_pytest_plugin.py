import pytest


@pytest.fixture(autouse=True)
def _no_cache_beside_the_tests(monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:cacheprovider -p no:xdist")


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
        """
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*.py:10:9: LA905*", "*open files*1, 2, 3*", "*LA910*", "*64 of 128 samples*"])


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
