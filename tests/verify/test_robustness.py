"""Targets that misbehave. Most need no torch, which makes them quick."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import CASES, HELD
from tests.verify.forked import verify_factory, verify_script

pytestmark = pytest.mark.slow

FAULTS = """
    import contextlib, multiprocessing, threading, time
    KEPT = []

    def job(number):
        try:
            return 1 / number
        except Exception:
            return 0

    class Rows:
        def __iter__(self):
            KEPT.append(open(__file__))
            threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                yield from pool.map(job, range(4))
            for row in range(4):
                if row == 2:
                    KeyError(row)
                with contextlib.suppress(Exception):
                    yield 1 / row

        def healthy(self):
            try:
                try:
                    yield {}[1]
                except Exception:
                    raise
                finally:
                    pass
            except KeyError:
                yield 1

    def healthy():
        return Rows().healthy()
    """


def interpreter(version):
    candidates = [shutil.which(f"python{version}"), *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    for candidate in filter(None, candidates):
        if subprocess.run([candidate, "-c", ""], capture_output=True, check=False).returncode == 0:
            return str(candidate)
    return pytest.skip(f"Python {version} is not installed")


BETWEEN = ["3.11", "3.12", "3.13", "3.14"]
VERSIONS = pytest.mark.parametrize("version", ["3.10", *BETWEEN, "3.15"])


@VERSIONS
def test_the_tracer_undoes_no_write_of_another_thread(work, version):
    work.copy_case(CASES / "versions" / "closure_race.py")
    outcome = work.verify("--python", interpreter(version), "--batches", "4", "closure_race.py:make")
    assert (outcome.code, outcome.measured) == (0, []), outcome.text


@VERSIONS
def test_an_error_is_followed_after_a_hot_loop_has_gone_quiet(work, version):
    source = """
        def make():
            for row in range(3000):
                try:
                    total = 1 / (row - 2900)
                except Exception:
                    continue
                if row % 100 == 99:
                    yield total
        """
    work.write("rows.py", source)
    outcome = work.verify("--python", interpreter(version), "rows.py:make")
    assert [(each["check"], each["line"]) for each in outcome.measured] == [("swallowed-exception", 5)], outcome.text


def test_work_that_is_queued_on_a_second_gpu_counts(work):
    work.copy_case(CASES / "versions" / "second_gpu.py")
    outcome = work.verify("second_gpu.py:make", "--step", "second_gpu.py:step", "--batches", "30", GPU="1")
    assert outcome.report["loaders"][0]["timing"]["speedup"] < 1.2, outcome.text


@pytest.mark.parametrize(
    "version", ["3.10", *(pytest.param(each, marks=pytest.mark.exhaustive) for each in BETWEEN), "3.15"]
)
def test_the_probes_in_an_interpreter_without_loadaudit(work, version):
    work.write("rows.py", FAULTS)
    outcome = work.verify("--python", interpreter(version), "rows.py:Rows")
    found = {(each["check"], each["line"]) for each in outcome.measured}
    expected = {("swallowed-exception", 7), ("stream-leak", 12), ("thread-leak", 13), ("unraised-exception", 18)}
    assert found == expected | {("swallowed-exception", 19)}, outcome.text
    assert work.verify("--python", interpreter(version), "rows.py:healthy").measured == []


THREAD_STARTS_DURING_SETTRACE = """
import sys, threading

def make():
    ran = []
    def start_a_thread(event, arguments):
        if event == "sys.settrace" and threading.current_thread() is threading.main_thread() and not ran:
            ran.append("started")
            thread = threading.Thread(target=ran.append, args=["ran"])
            thread.start()
            thread.join()
    sys.addaudithook(start_a_thread)
    sys.settrace(sys.gettrace())
    assert ran == ["started", "ran"], ran
    return [1, 2, 3]
"""


def test_a_thread_that_starts_while_the_tracer_is_switched_still_runs(work):
    work.write("rows.py", THREAD_STARTS_DURING_SETTRACE)
    outcome = work.verify("rows.py:make")
    assert (outcome.code, outcome.measured) == (0, []), outcome.text


def test_verdicts(work):
    work.write(
        "rows.py", HELD + "def unused():\n    KeyError()\ndef make():\n    return [len(list(lines(__file__)))]\n"
    )
    outcome = work.verify("rows.py:make")
    assert [(each["code"], each["verdict"]) for each in outcome.report["findings"]] == [
        ("LA301", "ran-clean"),
        ("LA201", "not-reached"),
    ]
    assert outcome.code == 0 and outcome.report["loaders"][0]["timing"]["speedup"] is None


@pytest.mark.parametrize("code", ["LA905", "LA301", "stream-leak"])
def test_a_comment_suppresses_a_runtime_finding(work, code):
    work.write(
        "rows.py",
        f"KEPT = []\ndef make():\n    KEPT.append(open(__file__))  # loadaudit: ignore[{code}]\n    yield 1\n",
    )
    outcome = work.verify("rows.py:make")
    assert (outcome.code, outcome.measured, outcome.report["suppressed"]) == (0, [], 1)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("import no_such_package", "rows.py:make", "No module named 'no_such_package'"),
        ("def (", "rows.py:make", "SyntaxError"),
        ("def other(): pass", "rows.py:make", "it defines other"),
        ("def make(size): pass", "rows.py:make", "takes no arguments"),
        ("def make(): return 3", "rows.py:make", "cannot be iterated"),
        ("import os; os._exit(0)", "rows.py:make", "status 0"),
        ("raise SystemExit(0)", "rows.py:make", "SystemExit"),
        ("", "missing.py:make", "no such file"),
        ("", "rows.py", "FILE.py:NAME"),
    ],
)
def test_a_target_that_cannot_be_loaded_gets_its_cause(work, source, target, cause):
    work.write("rows.py", source)
    outcome = work.verify(target)
    assert outcome.code == 2 and cause in outcome.text and "loadaudit/runtime" not in outcome.text


def test_a_step_that_raises_is_not_blamed_on_the_loader(work):
    work.write("rows.py", "rows = range(9)\ndef step(batch):\n    raise KeyError('in the model')\n")
    outcome = work.verify("rows.py:rows", "--step", "rows.py:step")
    assert outcome.code == 2 and "the step" in outcome.text and "in the model" in outcome.text


@pytest.mark.parametrize(
    ("statement", "check", "said"),
    [
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os._exit(0)", "crash", "status 0"),
        ("sys.exit()", "crash", "SystemExit"),
        ("input()", "crash", "EOFError"),
        ("[os.open(__file__, 0) for _ in range(10**6)]", "crash", "Too many open files"),
        ("threading.Event().wait()", "hang", "no progress"),
        ("signal.signal(signal.SIGTERM, signal.SIG_IGN); any(iter(int, 1))", "hang", "no progress"),
    ],
)
def test_a_loader_that_dies_or_hangs(work, statement, check, said):
    header = "import ctypes, os, resource, signal, sys, threading\nresource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))"
    work.write("rows.py", f"{header}\ndef make():\n    yield 1\n    {statement}\n")
    outcome = work.verify("rows.py:make", "--timeout", "2")
    finding = outcome.finding(check)
    assert (outcome.code, finding["line"]) == (1, 5) and said in str(finding["evidence"]), outcome.text
    assert "stream-leak" in outcome.skipped | outcome.fired and not list(work.temporary.iterdir())


@pytest.mark.parametrize("is_command", [False, True])
def test_a_worker_that_dies_during_the_step_is_the_loaders_crash(work, is_command):
    source = """
        import ctypes, time, torch
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 99
            def __getitem__(self, index):
                return index if index != 3 else time.sleep(0.1) or ctypes.string_at(0)
        def make():
            return torch.utils.data.DataLoader(Rows(), num_workers=1)
        def step(batch):
            time.sleep(0.5)
        if __name__ == "__main__":
            for batch in make():
                step(batch)
        """
    work.write("rows.py", source)
    outcome = verify_script("rows.py") if is_command else verify_factory("rows.py:make", "rows.py:step")
    assert (outcome.code, outcome.finding("crash")["line"]) == (1, 6), outcome.text


def test_a_hang_that_only_a_break_shows(work):
    work.write(
        "rows.py",
        "import time\ndef make():\n    try:\n        yield from range(9)\n    except GeneratorExit:\n"
        "        time.sleep(99)\n",
    )
    finding = work.verify("rows.py:make", "--timeout", "2").finding("hang")
    assert finding["line"] == 6 and "early break" in finding["evidence"][0]


@pytest.mark.exhaustive
def test_a_flood_of_output_and_an_endless_loader(work):
    work.write(
        "rows.py", "def make():\n    while True:\n        print('\\x1b[2J::error::' * 50_000)\n        yield 1\n"
    )
    outcome = work.verify("rows.py:make", "--batches", "30")
    assert (outcome.code, outcome.report["loaders"][0]["batches"]) == (0, 30)
    assert len(outcome.text) < 2000 and "lost-samples" in outcome.skipped


def test_the_users_own_modules_are_neither_shadowed_nor_shadowing(work):
    work.write("site/sitecustomize.py", "import builtins\nbuiltins.ROWS = 7\n")
    for name in ("rules", "runtime", "auditor"):
        work.write(f"{name}.py", "OURS = True\n")
    work.write(
        "rows.py",
        "import rules, runtime, sitecustomize\nassert rules.OURS and sitecustomize.builtins\nrows = range(ROWS)\n",
    )
    assert work.verify("rows.py:rows", PYTHONPATH="site").code == 0


def test_a_loader_that_closes_every_descriptor_gets_no_event_in_its_files(work):
    work.write(
        "rows.py",
        "import os\ndef make():\n    os.closerange(3, 99)\n    with open('a', 'w'), open('b', 'w'), "
        "open('c', 'w'):\n        yield from range(9)\n",
    )
    assert work.verify("--writable", ".", "rows.py:make").code == 0
    assert [Path(name).read_text() for name in "abc"] == ["", "", ""]


def test_losing_the_tracer_is_reported(work):
    work.write(
        "rows.py",
        "import sys\ndef make():\n    sys.settrace(lambda *arguments: None)\n"
        "    hasattr(sys, 'monitoring') and sys.monitoring.set_events(4, 0)\n    yield from range(9)\n",
    )
    outcome = work.verify("rows.py:make")
    assert "swallowed-exception" in outcome.skipped - set(outcome.report["checks"])


@pytest.mark.exhaustive
def test_a_line_that_fires_a_million_times_is_counted_not_logged(work):
    source = """
        import glob, os
        def one(row):
            try:
                return row / 0
            except Exception:
                return 0
        def make():
            for _ in range(10):
                yield sum(map(one, range(20_000)))
            sizes = map(os.path.getsize, glob.glob(os.environ["LOADAUDIT_RUN"] + "/*.events"))
            assert sum(sizes) < 100_000
        """
    work.write("rows.py", source)
    outcome = work.verify("rows.py:make")
    assert outcome.fired == {"swallowed-exception"}, outcome.text
    assert "ZeroDivisionError swallowed 8" in outcome.finding("swallowed-exception")["evidence"][0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_run(work, number):
    source = """
        import subprocess, time
        def make():
            subprocess.Popen(["sleep", "99"], start_new_session=True)
            open("started", "w").close()
            time.sleep(99)
            yield 1
        """
    work.write("rows.py", source)
    process = work.start("verify", "--writable", ".", "rows.py:make")
    wait_until(lambda: os.path.exists("started"))
    process.send_signal(number)
    process.communicate()
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    wait_until(lambda: not work.processes() and not list(work.temporary.iterdir()))
    assert set(os.listdir()) >= {".git", "rows.py", "started"}


def test_probes_do_not_change_what_a_seeded_loader_yields(work):
    source = """
        import json, os, random, numpy, torch
        class Draws(torch.utils.data.Dataset):
            def __len__(self):
                return 24
            def __getitem__(self, index):
                return torch.tensor([index, random.random(), numpy.random.rand(), torch.rand(())])
        class Recorded:
            def __init__(self):
                torch.manual_seed(3)
                self.loader = torch.utils.data.DataLoader(Draws(), batch_size=4, shuffle=True, num_workers=2)
            def __iter__(self):
                batches = [batch.tolist() for batch in self.loader]
                with open(f"epochs-{os.getpid()}", "a") as file:
                    print(json.dumps(batches), file=file)
                return iter(batches)
        """
    work.write("rows.py", source)
    subprocess.run(
        [sys.executable, "-c", "import rows; own = rows.Recorded(); list(own), list(own), list(own)"], check=True
    )
    assert work.verify("--writable", ".", "rows.py:Recorded").code == 0
    runs = [[json.loads(line) for line in path.read_text().splitlines()[:3]] for path in work.folder.glob("epochs-*")]
    assert len(runs) == 3 and runs[0] == runs[1] == runs[2] and runs[0][0] != runs[0][1]


def test_workers_load_none_of_the_commands_dependencies(work):
    work.write(
        "rows.py",
        "import sys\nassert not {'click', 'libcst', 'rich', 'psutil', 'loadaudit'} & set(sys.modules)\nrows = [1]\n",
    )
    assert work.verify("rows.py:rows").code == 0


def test_trying_to_pickle_harms_no_file_and_names_the_attribute(work):
    source = """
        import threading, torch
        class Rows(torch.utils.data.Dataset):
            def __init__(self):
                self.log = open("kept.log", "a")
                self.options = {"transforms": [abs, lambda x: x]}
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return index
        def make():
            return torch.utils.data.DataLoader(Rows(), num_workers=1)
        """
    work.write("rows.py", source)
    log = work.write("kept.log", "precious")
    evidence = str([each["evidence"] for each in verify_factory("rows.py:make").measured])
    assert (
        "dataset.log" in evidence
        and "dataset.options['transforms'][1]" in evidence
        and "dill could send it" in evidence
    )
    assert log.read_text() == "precious"
