"""Run `verify` as on each kind of machine, and see that no real file changes."""

import functools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest

OVERLAY, USER_OVERLAY, FENCE = "overlay", "user-overlay", "fence"
TRACED, MOUNTS, BROKER = "traced", "mounts", "broker"
NO_NAMESPACES = 'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all "$@"'
# An ordinary user, who owns our files and can read our interpreter.
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
IN_CONTAINER = ["unshare", "-Ur", "sh", "-c", NO_NAMESPACES, "sh"]
WITHOUT = [sys.executable, "-IS", str(Path(__file__).with_name("without.py"))]
PREFIXES = {
    OVERLAY: [],
    USER_OVERLAY: AS_USER,
    FENCE: IN_CONTAINER,
    # WSL2 with mirrored networking.
    TRACED: [*AS_USER, *WITHOUT, "listener", "--"],
    # An old kernel on which no overlay can cover the project.
    MOUNTS: [*AS_USER, *WITHOUT, "landlock", "mount_setattr", "pivot_root", "--"],
    # A default container on an old kernel.
    BROKER: [*IN_CONTAINER, *WITHOUT, "landlock", "listener", "--"],
}
LOADAUDIT = [sys.executable, "-m", "loadaudit"]
IMPORTS = "import os, shutil, subprocess, sys, tempfile, time\nfrom pathlib import Path\n"


@functools.cache
def has_namespaces():
    return subprocess.run(["sh", "-c", "unshare -Urm true"], check=False, capture_output=True).returncode == 0


def modes(*names):
    """Every kind of machine, unless some are named. `make test` leaves the rarer kinds to `make test-slow`."""
    every = [OVERLAY, USER_OVERLAY, FENCE, *slow(TRACED, MOUNTS, BROKER)]
    return pytest.mark.parametrize("machine", names or every, indirect=True)


def slow(*names):
    """For `modes`."""
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def exhaustive(*names):
    """For `modes`."""
    return [pytest.param(name, marks=pytest.mark.exhaustive) for name in names]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def snapshot(folder):
    """Any change to a file's content, mode, owner, times, links or attributes moves its ctime."""
    found = {}
    for path in (folder, *folder.rglob("*")):
        status = path.lstat()
        found[str(path)] = (status.st_ino, status.st_size, status.st_mode, status.st_ctime_ns)
    return found


class Outcome(NamedTuple):
    code: int
    text: str
    report: dict | None


class Machine:
    """A project, a folder beside it and a home, all under `real`."""

    def __init__(self, mode, folder, temporary):
        if mode != FENCE and not has_namespaces():
            pytest.skip("needs user namespaces")
        self.mode, self.prefix = mode, PREFIXES[mode] if has_namespaces() else []
        self.real, self.temporary, self.beside = folder / "real", temporary, folder
        self.project, self.outside, self.home = (self.real / name for name in ("project", "outside", "home"))
        for each in (self.project, self.outside, self.home):
            each.mkdir(parents=True)
        self.command = LOADAUDIT

    def write(self, name, content="the original"):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return Path(os.path.normpath(path))

    def sparse(self, name, size):
        with self.write(name, b"start").open("r+b") as file:
            file.truncate(size)

    def job(self, body):
        """A module that does `body` as it is imported. Its loader needs no torch, and `body` may define another."""
        self.write("job.py", f"{IMPORTS}def make():\n    return range(8)\n{textwrap.dedent(body)}\n")

    def pytest(self, source, **variables):
        """Runs tests that use the fixture, and requires that they pass and change no file."""
        self.write("test_it.py", source)
        before = snapshot(self.real)
        variables = os.environ | {"OUTSIDE": str(self.outside), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
        plugins = ["-p", "loadaudit.auditor.testing.plugin", "-p", "no:cacheprovider"]
        command = [*self.prefix, sys.executable, "-B", "-m", "pytest", *plugins]
        done = subprocess.run(command, cwd=self.project, env=variables, check=False, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert snapshot(self.real) == before

    def start(self, *arguments, report="report.json", **variables):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "HF_", "AWS_"))}
        own = {
            "PATH": os.pathsep.join([str(self.outside), os.path.dirname(sys.executable), os.environ["PATH"]]),
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "OUTSIDE": str(self.outside),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        return subprocess.Popen(
            [*self.prefix, *self.command, "verify", "--output", str(self.beside / report), *arguments],
            cwd=self.project,
            env=kept | own | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def verify(self, *arguments, unchanged=True, **variables):
        before, saved = snapshot(self.real), self.beside / "report.json"
        saved.unlink(missing_ok=True)
        process = self.start(*arguments, **variables)
        text, _ = process.communicate(timeout=240)
        assert not unchanged or snapshot(self.real) == before, text
        assert not list(self.temporary.iterdir()), "scratch space was left"
        return Outcome(process.returncode, text, json.loads(saved.read_text()) if saved.exists() else None)

    def passes(self, body, *arguments, **options):
        """Each stage does `body` again, so this also shows that each has a fresh view."""
        self.job(body)
        outcome = self.verify(*arguments, "job.py:make", **options)
        assert outcome.code == 0, outcome.text
        return outcome

    def stops(self, body, *arguments, **options):
        self.job(body)
        outcome = self.verify(*arguments, "job.py:make", **options)
        assert outcome.code == 2 and outcome.report is None, outcome.text
        return outcome.text
