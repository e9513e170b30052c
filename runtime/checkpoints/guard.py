"""See every change that the run is about to make to a file, and put the original in the vault first.

If the original cannot be kept, the error stops the change.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import board
from ..session import Session
from .vault import Vault

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT
# `numpy.memmap` opens a dataset for update by default. Copying that could fill the disk.
_LARGEST_UPDATED = 2**30
_UNGUARDED = re.compile(r"^/(proc|sys)/|^/dev/(?!shm/)|/__pycache__(/|$)")


class Guard:
    def __init__(self, session: Session, active: bool) -> None:
        self._session, self._vault, self._active = session, Vault(session.plan.vault), active
        self._own_work = threading.local()
        self._seen: set[tuple[str, bool]] = set()
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opening,
            "os.truncate": lambda path, length: self._write(path),
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "shutil.rmtree": self._remove_tree,
            "os.rename": self._rename,
            "os.mkdir": lambda path, mode, dir_fd: self._create(path, dir_fd),
            "os.symlink": lambda source, path, dir_fd: self._create(path, dir_fd),
            "os.link": self._link,
            "os.system": self._shell,
            "subprocess.Popen": self._subprocess,
        }
        for event, handler in handlers.items():
            session.on_audit(event, functools.partial(self._handle, handler))
        # These write from native code, which raises no audit event.
        for module, owner, function, position, keyword in (
            ("torch.serialization", "_open_zipfile_writer_file", "__init__", 1, "name"),
            ("torch.jit._script", "RecursiveScriptModule", "save", 1, "f"),
            ("safetensors", "", "serialize_file", 1, "filename"),
            ("h5py._hl.files", "", "make_fid", 0, "name"),
        ):
            session.imports.when_imported(module, functools.partial(self._wrap, owner, function, position, keyword))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._active = True
        try:
            yield
        finally:
            self._active = False

    def _handle(self, handler: Callable[..., None], *arguments: Any) -> None:
        # A step may leave its saving to another thread.
        has_stepped = self._session.plan.step and self._session.board[board.BATCHES]
        guarded = self._active or (has_stepped and threading.current_thread() is not threading.main_thread())
        if guarded and not getattr(self._own_work, "value", False):
            self._own_work.value = True
            try:
                handler(*arguments)
            finally:
                self._own_work.value = False

    def _wrap(self, owner: str, name: str, position: int, keyword: str, module: Any) -> None:
        holder = getattr(module, owner, None) if owner else module
        if (original := getattr(holder, name, None)) is None:
            return

        @functools.wraps(original)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            mode = args[1] if name == "make_fid" else "w"
            if mode != "r":
                self._handle(self._write, args[position] if len(args) > position else kwargs.get(keyword), mode == "w")
            return original(*args, **kwargs)

        setattr(holder, name, guarded)

    def _preserve(self, path: str | None, in_place: bool, writes: bool) -> None:
        if path is None or _UNGUARDED.search(path) or path.startswith(self._session.folder):
            return
        if (self._vault.folder + os.sep).startswith(path + os.sep) or path.startswith(
            os.path.dirname(self._vault.folder) + os.sep
        ):
            if writes and not in_place:
                return  # As in makedirs(".", exist_ok=True).
            raise PermissionError(f"loadaudit keeps the originals of this run's files in {self._vault.folder}")
        late = writes and bool(self._session.board[board.REPLAYED])
        if in_place or (path, late) not in self._seen:
            self._vault.preserve(path, in_place, late)
            self._seen.add((path, late))
            self._session.beat()

    def _opening(self, path: Any, mode: str | None, flags: int) -> None:
        if flags & _WRITES:
            self._write(path, replaces=bool(flags & os.O_TRUNC))

    def _write(self, path: Any, replaces: bool = True) -> None:
        named = _absolute(path)
        if named and not replaces and os.path.isfile(named) and os.path.getsize(named) > _LARGEST_UPDATED:
            self._session.log.write("unguarded", path=named)
        elif named and not _UNGUARDED.search(named) and not os.path.isdir(named):
            self._preserve(os.path.realpath(named), in_place=True, writes=True)
            if os.path.islink(named):
                self._preserve(named, in_place=False, writes=False)  # Some writers replace the link itself.

    def _create(self, path: Any, dir_fd: int | None) -> None:
        named = _absolute(path, dir_fd)
        if named and not os.path.lexists(named):
            self._preserve(named, in_place=False, writes=True)

    def _link(self, source: Any, path: Any, source_fd: int | None, dir_fd: int | None) -> None:
        self._remove(source, source_fd)  # It can be written through its new name.
        self._create(path, dir_fd)

    def _remove(self, path: Any, dir_fd: int | None = None) -> None:
        named = _absolute(path, dir_fd)
        if named and os.path.lexists(named):
            self._preserve(named, in_place=False, writes=False)

    def _remove_tree(self, path: Any, dir_fd: int | None = None) -> None:
        for each in _tree(_absolute(path, dir_fd)):
            self._preserve(each, in_place=False, writes=False)

    def _rename(self, source: Any, target: Any, source_fd: int | None = None, target_fd: int | None = None) -> None:
        old, new = _absolute(source, source_fd), _absolute(target, target_fd)
        for each in _tree(old) if old and new else ():
            self._preserve(each, in_place=False, writes=False)
            self._preserve(f"{new}{each[len(old or '') :]}", in_place=False, writes=True)

    def _subprocess(self, executable: Any, arguments: Any, cwd: Any, env: Any) -> None:
        words = [
            os.fsdecode(each)
            for each in ([arguments] if isinstance(arguments, (str, bytes, os.PathLike)) else arguments)
        ]
        self._shell(
            words[2] if words[1:2] == ["-c"] and words[0].endswith("sh") and words[2:] else shlex.join(words), cwd
        )

    def _shell(self, line: Any, cwd: Any = None) -> None:
        """Other programs cannot be watched, but a plain `rm` or `mv` says what it will take."""
        for part in re.split(r"[;&|\n]+", os.fsdecode(line)):
            with contextlib.suppress(ValueError):
                program, *words = shlex.split(part)
                for word in words if os.path.basename(program) in ("rm", "mv") else ():
                    pattern = os.path.join(
                        glob.escape(os.fsdecode(cwd or "")), os.path.expanduser(os.path.expandvars(word))
                    )
                    for path in glob.glob(pattern):
                        self._remove_tree(path)


def _absolute(path: Any, dir_fd: int | None = None) -> str | None:
    """With links resolved in the folder's name but not in the last part. None for a descriptor or a buffer."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
        return None
    name = os.fsdecode(path)
    if dir_fd not in (None, -1) and not os.path.isabs(name):
        if not os.path.isdir("/proc/self/fd"):
            return None  # Only rmtree does this often, and its own event has named the whole tree.
        name = os.path.join(f"/proc/self/fd/{dir_fd}", name)
    folder, last = os.path.split(name.rstrip(os.sep) or name)
    return os.path.realpath(name) if last in ("", ".", "..") else os.path.join(os.path.realpath(folder), last)


def _tree(path: str | None) -> Iterator[str]:
    if path is None or not os.path.lexists(path):
        return
    yield path
    for folder, subfolders, files in () if os.path.islink(path) else os.walk(path):
        yield from (os.path.join(folder, name) for name in (*subfolders, *files))
