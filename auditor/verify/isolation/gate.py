"""Answer, in the keeper, what the hooks in the run's Python processes ask about servers."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

_PATIENCE = 5.0
"""For a process that connects and is then stopped or killed."""


class Gate:
    def __init__(self, folder: str) -> None:
        """An abstract name is free of the limits on a socket's path, and of the file system. The key guards it."""
        self.key = os.urandom(16).hex()
        self.address = os.path.join(folder, "gate")
        if sys.platform == "linux":
            self.address = f"\0loadaudit-{os.urandom(8).hex()}"

    def open(self) -> None:
        """Before the run starts, so that none of its questions comes too early."""
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(self.address)
        self._server.listen(socket.SOMAXCONN)

    def close(self) -> None:
        self._server.close()

    def serve(self, answer: Callable[[str, int, list[Any]], object]) -> None:
        """`answer` takes the kind of question, the process that asks, and the details."""
        threading.Thread(target=self._serve, args=(answer,), daemon=True).start()

    def _serve(self, answer: Callable[[str, int, list[Any]], object]) -> None:
        while True:
            with contextlib.suppress(OSError, ValueError, TypeError), self._server.accept()[0] as line:
                line.settimeout(_PATIENCE)
                with line.makefile("rb") as lines:
                    key, question, pid, *details = json.loads(lines.readline())
                if key == self.key:
                    line.sendall(json.dumps(answer(question, pid, details)).encode())
