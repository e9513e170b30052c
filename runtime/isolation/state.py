"""What the processes of a run know of their view, and how they report that it got in their way."""

from __future__ import annotations

import contextlib
import json
import os
from typing import NamedTuple

VIEW_VARIABLE = "LOADAUDIT_VIEW"
"""Names the folder that holds the state. It is empty without isolation."""
WORKING_COPY_VARIABLE = "LOADAUDIT_WORKING_COPY"
_STATE, _REFUSALS = "view.state", "view.refusals"


class Denied(PermissionError):
    """Isolation cannot let this happen, so the run must not be judged. The message is for the user."""


class ViewState(NamedTuple):
    folder: str
    project: str
    """The real working directory."""
    writable: tuple[str, ...]
    room: int
    """The most bytes that the run may write."""
    has_broker: bool
    """Whether the keeper sees each write and each connection before it happens."""
    gate: str
    """The address of the socket at which the keeper answers questions about servers."""
    gate_key: str

    def save(self) -> None:
        with open(os.path.join(self.folder, _STATE), "w", encoding="ascii") as file:
            json.dump(self, file)

    @classmethod
    def load(cls, folder: str) -> ViewState:
        with open(os.path.join(folder, _STATE), "rb") as file:
            return cls(*json.load(file))

    def began_before(self, status: os.stat_result) -> bool:
        return os.stat(os.path.join(self.folder, _STATE)).st_ctime_ns <= status.st_ctime_ns

    def report(self, denied: Denied) -> Denied:
        """The keeper ends the run when it sees this, so it does not matter who catches the error."""
        with contextlib.suppress(OSError), open(os.path.join(self.folder, _REFUSALS), "a", encoding="ascii") as file:
            file.write(json.dumps(str(denied)) + "\n")
        return denied


def first_refusal(folder: str) -> str | None:
    with contextlib.suppress(OSError, ValueError), open(os.path.join(folder, _REFUSALS), "rb") as file:
        return str(json.loads(file.readline()))
    return None


def cannot_be_private(path: str, cause: str) -> Denied:
    folder = os.path.dirname(path)
    return Denied(
        f"the run tried to change {path}, which cannot be made private: {cause}. Nothing was changed. "
        "Have it write below the working directory by a relative path or, where real changes do no harm, use "
        f"`--writable {path if folder == '/' else folder}`"
    )


def too_large(path: str, size: int, cause: str) -> Denied:
    return Denied(
        f"the run tried to change {path}, and a private copy would take {shown_size(size)}, {cause}. "
        f"Nothing was changed. Open it read-only or, if a real change does no harm, use `--writable {path}`"
    )


def shown_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
