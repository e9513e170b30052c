"""Which files a path stands for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.rules.model.files import SKIPPED_FOLDERS, is_environment

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SUFFIXES = (".py", ".ipynb")
_CACHE_FOLDERS = {".loadaudit_cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_TOOL_FOLDERS = _CACHE_FOLDERS | {
    ".git",
    ".hg",
    ".svn",
    ".tox",
    ".nox",
    ".eggs",
    ".ipynb_checkpoints",
}
Ignores = list[tuple[str, "GitIgnoreSpec"]]


@dataclass
class Discovered:
    files: list[str] = field(default_factory=list)
    excluded: int = 0
    """How many of the paths given by name were excluded."""


def discover(paths: Sequence[str], settings: SettingsFinder, force_exclude: bool) -> Discovered:
    found = Discovered()
    for given in paths:
        path = os.path.abspath(given)
        if not os.path.exists(path):
            raise Refusal(f"no such file or folder: {given}")
        is_folder = os.path.isdir(path)
        if force_exclude and settings.for_file(path).excludes(os.path.join(path, "") if is_folder else path):
            found.excluded += 1
        elif is_folder:
            named_on_purpose = settings.for_file(path).excludes(os.path.join(path, ""))
            found.files += _walk(path, _ignores_above(path), None if named_on_purpose else settings)
        else:
            found.files.append(path)
    found.files = sorted(set(found.files))
    return found


def _walk(folder: str, ignores: Ignores, settings: SettingsFinder | None) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError:
        yield folder  # Reading it fails again in the linter, which reports it.
        return
    if any(entry.name == ".gitignore" for entry in entries):
        ignores = [*ignores, *_load(folder, ".gitignore")]
    for entry in entries:
        is_folder = entry.is_dir(follow_symlinks=False)
        if not is_folder and not (entry.name.lower().endswith(_SUFFIXES) and entry.is_file()):
            continue
        path = entry.path + os.sep if is_folder else entry.path
        if _is_ignored(path, ignores) or (settings and settings.for_folder(folder).excludes(path)):
            continue
        if not is_folder:
            yield path
        elif entry.name not in SKIPPED_FOLDERS | _TOOL_FOLDERS and not is_environment(entry.path):
            yield from _walk(entry.path, ignores, settings)


def _is_ignored(path: str, ignores: Ignores) -> bool:
    verdicts = (spec.check_file(path[len(base) :]).include for base, spec in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _ignores_above(start: str) -> Ignores:
    """From the repository's root, or else the working directory, down. A folder given by name is never ignored."""
    chain = [start]
    while not os.path.exists(os.path.join(chain[-1], ".git")):
        if os.path.dirname(chain[-1]) == chain[-1]:
            chain = chain[: chain.index(os.getcwd()) + 1] if os.getcwd() in chain else [start]
            break
        chain.append(os.path.dirname(chain[-1]))
    found = _load(chain[-1], os.path.join(".git", "info", "exclude"))
    found += [each for folder in chain[:0:-1] for each in _load(folder, ".gitignore")]
    return [each for each in found if not _is_ignored(os.path.join(start, ""), [each])]


def _load(folder: str, name: str) -> Ignores:
    try:
        with open(os.path.join(folder, name), encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = [line for line in file.read().split("\n") if line.strip() and not line.startswith("#")]
    except OSError:
        return []
    # git passes over a pattern that it cannot parse.
    lines = [line for line in lines if line.strip() != "!" and not line.rstrip().endswith("\\")]
    if not lines:
        return []
    from pathspec import GitIgnoreSpec

    return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(lines))]
