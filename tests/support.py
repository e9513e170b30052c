"""What the tests share: a scratch project, and the command run in it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
from click.testing import CliRunner

from loadaudit.auditor.cli import main
from loadaudit.auditor.system.paths import project_root

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
MARKER = re.compile(r"  # (expect: (?P<code>LA\d+)|ok|culprit|hot|trains)$", re.MULTILINE)
PATCH = "import torch\n\ndef install(fn):\n    torch.load = fn\n"
HELD = "def lines(path):\n    stream = open(path)\n    yield from stream\n    stream.close()\n"


@contextlib.contextmanager
def _default_sigint():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class Workspace:
    def __init__(self, folder, temporary):
        self.folder, self.temporary = folder, temporary

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def copy_case(self, source):
        """Returns the markers that it takes out, by path and line."""
        markers = {}
        for file in sorted(source.rglob("*.py")) if source.is_dir() else [source]:
            name, text = file.relative_to(source.parent).as_posix(), file.read_text()
            markers |= {(name, text.count("\n", 0, each.start()) + 1): each for each in MARKER.finditer(text)}
            self.write(name, MARKER.sub("", text).encode())
        return markers

    def run(self, *arguments):
        """In this process, which is quick."""
        project_root.cache_clear()
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def report(self, verb, *arguments):
        return json.loads(self.run(verb, "--format", "json", *arguments).stdout)

    def found(self, *arguments):
        return [(each["path"], each["line"], each["code"]) for each in self.report("check", *arguments)["findings"]]

    def start(self, *arguments, **environment):
        """As a user would, with a temporary folder of its own."""
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        variables = {
            **os.environ,
            "PATH": path,
            "TMPDIR": str(self.temporary),
            "GLOO_SOCKET_IFNAME": "lo",
            **environment,
        }
        command = [sys.executable, "-P" if sys.version_info >= (3, 11) else "-B", "-m", "loadaudit", *arguments]
        # A background shell ignores SIGINT, and its children would inherit that.
        with _default_sigint():
            return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def verify(self, *arguments, **environment):
        saved = self.folder.parent / "report.json"
        saved.unlink(missing_ok=True)
        process = self.start("verify", "--output", str(saved), *arguments, **environment)
        text, _ = process.communicate(timeout=240)
        assert not self.processes(), "a process was left behind"
        return Outcome(process.returncode, text, json.loads(saved.read_text()) if saved.exists() else None)

    def ranks(self, count, *words):
        return ["python", str(ROOT / "tests" / "verify" / "launch_ranks.py"), str(count), *words]

    def processes(self):
        """Those that run in the project's folder, other than this one."""
        running = psutil.process_iter(["cwd", "status"])
        here = [each for each in running if each.info["cwd"] == str(self.folder) and each.info["status"] != "zombie"]
        return [each for each in here if each.pid != os.getpid()]


class Outcome:
    def __init__(self, code, text, report):
        self.code, self.text, self.report = code, text, report

    @property
    def measured(self):
        assert self.report, self.text
        return [each for each in self.report["findings"] if each["verdict"] in ("confirmed", "observed")]

    @property
    def fired(self):
        return {each["check"] for each in self.measured if each["severity"] != "note" or each["check"] == "data-bound"}

    def finding(self, check):
        return next(each for each in self.measured if each["check"] == check)

    @property
    def skipped(self):
        return {each["check"] for each in self.report["not_checked"]}
