"""Runs in a fork of the test process, which has imported torch already. Most of a real run's time is that import."""

import atexit
import functools
import json
import os
import runpy
import sys
import traceback

import click
import numpy
import torch.utils.data

from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.formats import render
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.system.paths import project_root
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.supervisor import Watch
from loadaudit.runtime import startup
from loadaudit.runtime.targets import load
from tests.support import Outcome


def _forget_the_tests():
    """They would count as the user's code, and be linted."""
    for name in [name for name in sys.modules if name.partition(".")[0] in ("tests", "benchmarks")]:
        del sys.modules[name]


def _run_factory():
    _forget_the_tests()
    startup.run_in_fork(functools.partial(load, root=os.getcwd()), None)


def _run_script(script, *arguments):
    _forget_the_tests()
    torch.seed()  # As a new process would be.
    numpy.random.seed()
    startup.start_in_fork()
    sys.argv[:], status = [script, *arguments], 0
    sys.path.insert(0, os.getcwd())
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception as error:
        sys.last_value, status = error, 1
        traceback.print_exc()
    atexit._run_exitfuncs()
    os._exit(status)


for _function in (_run_factory, _run_script):
    _function.__code__ = _function.__code__.replace(co_filename="<tests>")


def script_request(*words, batches=60, resume_with=(), **options):
    if resume_with:
        options |= {"restart": ("python", *resume_with), "forked_restart": functools.partial(_run_script, *resume_with)}
    return Request(batches, command=("python", *words), forked=functools.partial(_run_script, *words), **options)


def _outcome(request, timeout, runs=None, expects_faults=False):
    project_root.cache_clear()
    runner, report = Runner(request, Watch(timeout), SettingsFinder()), Report(command="verify")
    runner.judge(runs(runner) if runs else runner.run(), report)
    FailOn().apply(report)
    assert expects_faults or not report.own_faults, report.own_faults[0].traceback
    code = 2 if report.failure else int(not report.passed)
    return Outcome(code, click.unstyle(render(report, "text")), json.loads(render(report, "json")))


def verify_factory(target, step="", batches=200, timeout=30, timed=False, expects_faults=False, **options):
    """With nothing to time, the timing run is left out."""

    def untimed(runner):
        ranks = [runner.supervise(runner.plans.factory_ranks(request.ranks))] if request.ranks > 1 else []
        return [runner.supervise(runner.plans.factory_checks()), *ranks]

    request = Request(batches, target, step, forked=_run_factory, **options)
    return _outcome(request, timeout, None if step or timed or request.scans else untimed, expects_faults)


def verify_script(*words, timeout=6, expects_faults=False, **options):
    return _outcome(script_request(*words, **options), timeout, expects_faults=expects_faults)
