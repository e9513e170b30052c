"""Several programs, one after the other, in one view: each starts on the files that the one before has left.

The view's first process starts them all. They inherit its confinement, so no kind of view has to know of this.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify.launch import Program, become, fork

CANNOT_START = 127
_POLL = 0.01


class Turns:
    def __init__(self, folder: str) -> None:
        """`folder` is the same inside the view and outside."""
        self._folder = Path(folder)

    def serve(self, programs: Sequence[Program]) -> None:
        """In the view's first process, which is ended with the view."""
        for number, program in enumerate(programs):
            while not self._marker(number, "begun").exists():
                time.sleep(_POLL)
            _, status = os.waitpid(_start(program), 0)
            self._marker(number, "ending").write_text(str(os.waitstatus_to_exitcode(status)))
            self._marker(number, "ending").rename(self._marker(number, "ended"))
        while True:
            time.sleep(1)

    def begin(self, number: int) -> None:
        self._marker(number, "begun").touch()

    def exit_code(self, number: int) -> int | None:
        marker = self._marker(number, "ended")
        return int(marker.read_text()) if marker.exists() else None

    def _marker(self, number: int, state: str) -> Path:
        return self._folder / f"turn-{number}.{state}"


def _start(program: Program) -> int:
    def main() -> None:
        try:
            become(program, {}, 1, lambda: None)
        except Refusal as refusal:
            print(refusal, file=sys.__stderr__, flush=True)
            os._exit(CANNOT_START)

    return fork(main)
