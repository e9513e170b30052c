"""The life of a vault: made for a run, emptied after it, and found again if loadaudit was killed in between."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.supervisor import uninterrupted
from loadaudit.runtime.checkpoints.vault import Restored, Vault

_NAME = ".loadaudit-vault"
_HEARTBEAT = 2.0
# How long after loadaudit's last sign of life its run may still have written.
_LAST_WRITES = 10.0


def _homes() -> list[str]:
    """Beside the checkpoints, a hard link keeps a file for free. The second serves a read-only working directory."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return [
        os.path.join(os.getcwd(), _NAME),
        os.path.join(state, "loadaudit", hashlib.sha256(os.getcwdb()).hexdigest()[:16]),
    ]


@contextlib.contextmanager
def guarded(messages: list[str], unfinished: Collection[str]) -> Iterator[str]:
    home = _homes()[0 if os.access(".", os.W_OK) else 1]
    try:
        os.makedirs(home, exist_ok=True)
        Path(home, ".gitignore").write_text("*\n")
        folder = os.path.realpath(tempfile.mkdtemp(prefix="run-", dir=home))
    except OSError as error:
        raise Refusal(f"cannot keep the originals of files in {home}: {error.strerror}") from error
    done = threading.Event()
    with open(os.path.join(folder, "owner"), "wb") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX)
        threading.Thread(target=_beat, args=(owner.name, done), daemon=True).start()
        try:
            yield folder
        finally:
            with uninterrupted():
                done.set()
                messages += _empty(folder, Vault(folder).restore(unfinished))


def _beat(path: str, done: threading.Event) -> None:
    while not done.wait(_HEARTBEAT):
        with contextlib.suppress(OSError):
            os.utime(path)


def _empty(folder: str, result: Restored) -> list[str]:
    def listed(paths: list[str]) -> str:
        return ", ".join(map(shown, paths[:3])) + (", ..." if paths[3:] else "")

    if result.failed:
        raise Refusal("\n".join([f"some files were not put back, so {shown(folder)} is kept:", *result.failed]))
    _discard(folder)
    messages = [
        f"Put back {counted(len(result.restored), 'file')} that the run changed: {listed(result.restored)}"
    ] * bool(result.restored)
    return messages + [
        f"Removed {counted(len(result.removed), 'file')} written during replay or left unfinished: "
        f"{listed(result.removed)}"
    ] * bool(result.removed)


def _discard(folder: str) -> None:
    shutil.rmtree(folder)
    home = os.path.dirname(folder)
    with contextlib.suppress(OSError):
        if os.listdir(home) == [".gitignore"]:
            os.unlink(os.path.join(home, ".gitignore"))
            os.rmdir(home)


def abandoned() -> list[str]:
    """The vaults, newest first, that no running loadaudit holds."""
    found = []
    for owner in (path for home in _homes() for path in glob.glob(os.path.join(glob.escape(home), "run-*", "owner"))):
        with contextlib.suppress(OSError), open(owner, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found.append((os.path.getmtime(owner), os.path.dirname(owner)))
    return [folder for _, folder in sorted(found, reverse=True)]


def notices() -> list[str]:
    found = []
    for folder in abandoned():
        if originals := [shown(state["path"]) for state in Vault(folder).states()]:
            found.append(
                f"An earlier run was killed before it had put back {counted(len(originals), 'file')}, "
                f"such as {originals[-1]}. "
                f"The originals are safe in {shown(folder)}: run `loadaudit restore` to recover them."
            )
        else:
            _discard(folder)
    return found


def restore_abandoned() -> list[str]:
    messages = []
    for folder in abandoned():
        last_write = os.path.getmtime(os.path.join(folder, "owner")) + _LAST_WRITES
        messages += _empty(folder, Vault(folder).restore(newer_than=last_write))
    return messages
