"""What the pytest plugin does once it is used."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import pytest

from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.formats import render
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.secrets import Secrets
from loadaudit.auditor.system.hosts import parse_host
from loadaudit.auditor.testing.forked_gpu import HiddenGpu, fork_loses_gpu, importable_name
from loadaudit.auditor.verify.judges.patch_leak import LOADING_PACKAGES
from loadaudit.runtime.inspection.snapshot import Change, Snapshot
from loadaudit.runtime.origins import LIBRARY, frame_at

if TYPE_CHECKING:
    from loadaudit.auditor.verify.request import Request

_LEFT_PATCHED = "this test left torch patched"
_FORK_LACKS_GPU = "this process has used or asked for the GPU, so its forks cannot"


class VerifyLoader:
    def __call__(
        self,
        target: Any = None,
        step: Callable[[Any], object] | str | None = None,
        *,
        evaluation: Sequence[Any] = (),
        command: str | Sequence[str] = (),
        resume: bool = False,
        resume_with: str | Sequence[str] | None = None,
        batches: int | None = None,
        ranks: int | None = None,
        timeout: float | None = None,
        ignore: Sequence[str] = (),
        fail_on: Sequence[str] = (),
        writable: Sequence[str | os.PathLike[str]] = (),
        allow_host: str | Sequence[str] = (),
        isolation: bool = True,
    ) -> Report:
        from loadaudit.auditor.verify.isolation.views import IsolationOptions
        from loadaudit.auditor.verify.request import Request, restart_command, words_of
        from loadaudit.auditor.verify.runner import verify
        from loadaudit.auditor.verify.supervisor import Watch
        from loadaudit.runtime.startup import run_in_fork

        __tracebackhide__ = True
        if (target is None) == (not command) or (step or ranks or evaluation if command else resume or resume_with):
            raise TypeError("give either a target, with its step and ranks, or a command, with its resume")
        if not isinstance(evaluation, (list, tuple)):
            raise TypeError("give `evaluation` as a list of loaders or factories")
        if len({isinstance(each, str) for each in (target, step, *evaluation) if each is not None}) > 1:
            raise TypeError("give the target, the step and the evaluation all as objects, or all as names")
        by_label: dict[str, Any] = {}
        for each in (target, step, *evaluation):
            label = _label(each)
            by_label[f"{label} #{len(by_label)}" if label in by_label else label] = each
        target_label, step_label, *evaluation_labels = by_label
        secrets = Secrets()
        try:
            words = words_of(command)
            restart = restart_command(words, resume, resume_with)
            secrets = Secrets([*words, *restart])
            settings = SettingsFinder(ignore=ignore)
            own = settings.for_folder(os.getcwd())
            policy = FailOn.parse(fail_on, "fail_on") if fail_on else own.fail_on
            caller = sys._getframe(1)
            place = frame_at(caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name)
            forked = None if isinstance(target, str) or command else functools.partial(run_in_fork, by_label.get, place)
            hosts = [allow_host] if isinstance(allow_host, str) else allow_host
            options = IsolationOptions(
                enabled=isolation,
                writable=(*own.writable, *(os.fspath(each) for each in writable)),
                hosts=(*own.allowed_hosts, *(parse_host(each, "allow_host") for each in hosts)),
                timeout=timeout or own.timeout,
            )
            request = Request(
                batches or own.batches,
                "" if command else target_label,
                step_label if step else "",
                words,
                restart=restart,
                forked=forked,
                ranks=ranks or 0,
                isolation=options,
                evaluation=tuple(evaluation_labels),
            )
            run = functools.partial(verify, watch=Watch(timeout or own.timeout), settings=settings)
            report = (
                _verify_without_gpu(run, request, target, step, evaluation)
                if forked and fork_loses_gpu()
                else run(request)
            )
        except Refusal as refusal:
            raise pytest.fail.Exception(f"loadaudit: {secrets.mask(str(refusal))}", pytrace=False) from None
        policy.apply(report)
        report = secrets.mask_report(report)
        if not report.passed:
            pytest.fail(click.unstyle(render(report, "text")), pytrace=False)
        return report


def _verify_without_gpu(
    run: Callable[[Request], Report], request: Request, target: Any, step: Any, evaluation: Sequence[Any]
) -> Report:
    """Most loaders need a GPU only to pin their batches. One that fails without it gets a new process, if it can."""
    assert request.forked
    gpu = HiddenGpu()
    try:
        report = run(replace(request, forked=functools.partial(gpu.run_without, request.forked)))
    except Refusal:
        if not gpu.was_needed:
            raise
    else:
        if not gpu.was_needed:
            report.messages.append(f"It ran without the GPU and pinned nothing: {_FORK_LACKS_GPU}.")
            return report
    target_name, step_name = importable_name(target), importable_name(step) if step else ""
    evaluation_names = tuple(filter(None, map(importable_name, evaluation)))
    if target_name is None or step_name is None or len(evaluation_names) < len(evaluation):
        raise Refusal(
            f"{request.target} or its step needs the GPU, but {_FORK_LACKS_GPU}. Pass functions that are defined at "
            "the top of a module, which can be run in a new process"
        )
    report = run(replace(request, target=target_name, step=step_name, evaluation=evaluation_names, forked=None))
    report.messages.append(f"It was imported in a new process, without the test's patches: {_FORK_LACKS_GPU}.")
    return report


def _label(value: Any) -> str:
    return value if isinstance(value, str) else str(getattr(value, "__name__", type(value).__name__))


class PatchWatch:
    def __init__(self) -> None:
        packages = SettingsFinder().for_folder(os.getcwd()).guarded_packages
        for package in packages:
            with contextlib.suppress(ImportError):
                importlib.import_module(package)  # Or a test that imports it first could patch it unseen.
        self._snapshot = Snapshot(packages)

    @pytest.fixture(autouse=True)
    def _loadaudit_patches(self) -> Iterator[None]:
        """Wider fixtures are set up before this one, and the test's own, such as monkeypatch, end before it."""
        self._snapshot.extend()
        self._snapshot.changes(accept=True)
        yield
        if left := [change.name for change in self._snapshot.changes(accept=True) if _is_patch(change)]:
            pytest.fail(f"{_LEFT_PATCHED}: {', '.join(left)}", pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        left_patched = report.when == "teardown" and report.failed and _LEFT_PATCHED in report.longreprtext
        return ("failed", "F", "FAILED") if left_patched else None


def _is_patch(change: Change) -> bool:
    if change.added:
        return False
    if written := change.written_outside:
        return written.origin != LIBRARY or change.label.startswith(LOADING_PACKAGES)
    is_constant = isinstance(change.key, str) and change.key.isupper() and not change.key.startswith("_")
    return change.in_table or (change.label.startswith(LOADING_PACKAGES) and (is_constant or callable(change.value)))
