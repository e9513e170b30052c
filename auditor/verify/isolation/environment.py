"""The command and the variables that lead a run into its working copy."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import site
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from loadaudit.runtime.isolation.paths import is_within

_CACHE = re.compile(
    r"CACHE|^(HF|HUGGINGFACE|TRITON|WANDB)_|^XDG_.*_HOME$"
    r"|^(HOME|TE?MP|TORCH_HOME|TORCH_EXTENSIONS_DIR|KERAS_HOME|MPLCONFIGDIR|NLTK_DATA|SENTENCE_TRANSFORMERS_HOME)$"
)
_INSTALLATION = re.compile(r"(LD|DYLD|CONDA|LOADAUDIT)_|(_|PATH|PYTHONPATH|PYTHONHOME|VIRTUAL_ENV|OLDPWD)$")


def cache_folders(hung_mounts: Sequence[str]) -> dict[str, str]:
    """By variable, the real folders in which libraries keep what they write along the way."""
    folders = {}
    for name, value in {"HOME": os.path.expanduser("~"), **os.environ}.items():
        is_folder = value.startswith("/") and os.pathsep not in value
        if _CACHE.search(name) and is_folder and not is_within(value, *hung_mounts):
            folders[name] = os.path.realpath(value)
    return folders


class Environment:
    def __init__(self, project: str, cwd: str, caches: Mapping[str, str]) -> None:
        self._cwd, self.caches = cwd, caches
        names = {project, os.environ.get("PWD", "")}
        spellings = "|".join(re.escape(each) for each in names if each[1:] and os.path.realpath(each) == project)
        self._project = re.compile(rf"(?:(?<![\w/.~-])|(?<=://)|(?<=:///))(?:{spellings or '(?!)'})(?![\w.-])")

    def command(self, words: Sequence[str]) -> list[str]:
        """An interpreter stays where it is installed."""
        moved = [self._moved(word) for word in words]
        return [words[0], *moved[1:]] if os.path.dirname(words[0]).endswith("/bin") else moved

    def variables(self, inside: Callable[[str], str]) -> dict[str, str]:
        """`inside` gives the run's name for a real path."""
        in_project = {
            name: self._moved(value)
            for name, value in os.environ.items()
            if self._project.search(value) and not _INSTALLATION.match(name)
        }
        caches = {name: inside(path) for name, path in self.caches.items()}
        return in_project | caches | {"PWD": self._cwd, "PYTHONUSERBASE": site.getuserbase()}

    def _moved(self, text: str) -> str:
        return self._project.sub(lambda match: self._cwd, text)


def find_through_links(folder: str) -> dict[str, str]:
    """Plain `find` would pass over a dataset behind a placeholder, and say nothing. Its wrapper goes in `folder`."""
    if not (find := shutil.which("find")):
        return {}
    wrapper = Path(folder, "find")
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(find)} -L "$@"\n')
    wrapper.chmod(0o700)
    return {"PATH": os.pathsep.join([folder, *os.get_exec_path()])}
