"""Remember each file's findings with every question that the analysis asked of the file system.

An entry counts only if it is whole and all its answers still hold, so a damaged, stale or shared cache costs time and
nothing else.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import sys
from typing import Any

import loadaudit
from loadaudit.auditor.system.paths import project_root
from loadaudit.auditor.system.storage import write_atomically
from loadaudit.rules.model.files import Files, digest


class Cache:
    def __init__(self) -> None:
        here = os.getcwd()
        self._folder = os.environ.get("LOADAUDIT_CACHE_DIR") or os.path.join(
            project_root(here) or here, ".loadaudit_cache"
        )
        self._files = Files()
        self._stamp = _code_stamp()
        self._prepared = False

    def get(self, path: str, options: object) -> Any:
        try:
            with open(self._entry(path), "rb") as file:
                checksum, _, body = file.read().partition(b"\n")
        except OSError:
            return None
        if checksum != self._checksum(path, options, body):
            return None
        answers, result = json.loads(body)
        return result if all(self._files.answer(question) == answer for question, answer in answers.items()) else None

    def put(self, path: str, options: object, answers: dict[str, str], result: object) -> None:
        body = json.dumps([answers, result]).encode()
        with contextlib.suppress(OSError):
            if not self._prepared:
                os.makedirs(self._folder, exist_ok=True)
                if not os.listdir(self._folder):
                    write_atomically(os.path.join(self._folder, ".gitignore"), b"*\n")
                self._prepared = True
            write_atomically(self._entry(path), self._checksum(path, options, body) + b"\n" + body)

    def _entry(self, path: str) -> str:
        return os.path.join(self._folder, digest(os.fsencode(path)))

    def _checksum(self, path: str, options: object, body: bytes) -> bytes:
        # Findings hold paths relative to the working directory, and fingerprints relative to the root.
        context = (self._stamp, path, options, os.getcwd(), project_root(os.path.dirname(path)))
        return digest(ascii(context).encode() + body).encode()


def _code_stamp() -> str:
    package = glob.escape(os.path.dirname(loadaudit.__file__))
    folders = ("rules", "rules/*", "auditor/catalogue", "auditor/check", "auditor/config", "auditor/system")
    sources = sorted(path for folder in folders for path in glob.glob(os.path.join(package, folder, "*.py")))
    return digest(ascii((loadaudit.__version__, sys.version, [os.stat(path).st_mtime_ns for path in sources])).encode())
