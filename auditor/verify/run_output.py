"""What a run prints, with its secrets masked."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import IO

from loadaudit.auditor.report.secrets import Secrets

_KEPT_BYTES = 8000


class RunOutput:
    def __init__(
        self,
        pipe: IO[bytes],
        words: Sequence[str],
        real_paths: Callable[[str], str],
        on_output: Callable[[str], None] | None,
    ) -> None:
        """`words` are those of the commands, which may name secrets."""
        self._real_paths, self._on_output = real_paths, on_output
        self._kept = b""
        self._pump = threading.Thread(target=self._read, args=(pipe, Secrets(words)), daemon=True)
        self._pump.start()

    def _read(self, pipe: IO[bytes], secrets: Secrets) -> None:
        with pipe:
            for chunk in secrets.mask_stream(pipe):
                self._kept = (self._kept + chunk)[-_KEPT_BYTES:]
                if self._on_output:
                    self._on_output(self._real_paths(chunk.decode(errors="replace")))

    def last(self, patience: float = 0) -> str:
        """`patience` is for a pipe that is about to close."""
        self._pump.join(patience)
        return self._real_paths(self._kept.decode(errors="replace"))

    def forget(self) -> None:
        self._kept = b""
