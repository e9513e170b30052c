"""`[tool.loadaudit]` of the nearest pyproject.toml that has one."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from loadaudit.auditor.catalogue.entries import expand
from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system.hosts import AllowedHost, parse_host

_LISTS = ("select", "ignore", "exclude", "guarded-packages", "openers", "fail-on", "writable", "allow-host")
_KEYS = (*_LISTS, "per-file-ignores", "baseline", "batches", "timeout")


@dataclass(frozen=True)
class Settings:
    root: str = ""
    select: frozenset[str] | None = None
    ignore: frozenset[str] = frozenset()
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, frozenset[str]], ...] = ()
    guarded_packages: tuple[str, ...] = ("torch",)
    openers: tuple[str, ...] = ()
    fail_on: FailOn = field(default_factory=FailOn)
    baseline: str | None = None
    batches: int = 200
    timeout: float = 60
    writable: tuple[str, ...] = ()
    allowed_hosts: tuple[AllowedHost, ...] = ()

    def reports(self, code: str, path: str) -> bool:
        selected = self.select is None or code in self.select or code == "LA001"
        ignored_here = any(code in codes and matches(path) for matches, codes in self._per_file)
        return selected and code not in self.ignore and not ignored_here

    @cached_property
    def excludes(self) -> Callable[[str], bool]:
        """Takes an absolute path, which ends in a separator for a folder."""
        return self._matcher(self.exclude) if self.exclude else lambda path: False

    @cached_property
    def _per_file(self) -> list[tuple[Callable[[str], bool], frozenset[str]]]:
        return [(self._matcher([pattern]), codes) for pattern, codes in self.per_file_ignores]

    def _matcher(self, patterns: Sequence[str]) -> Callable[[str], bool]:
        from pathspec import GitIgnoreSpec

        anchored = [pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns]
        try:
            spec = GitIgnoreSpec.from_lines(anchored)
        except ValueError as error:
            raise Refusal(f"{os.path.join(self.root, 'pyproject.toml')}: {error}") from error
        prefix = os.path.join(self.root, "")
        return lambda path: path.startswith(prefix) and spec.match_file(path[len(prefix) :])


class SettingsFinder:
    """The settings for each folder, with the command line's choices on top."""

    def __init__(self, select: Sequence[str] = (), ignore: Sequence[str] = ()) -> None:
        self._select = expand(select, "--select") if select else None
        self._ignore = expand(ignore, "--ignore")
        self._found: dict[str, Settings] = {}

    def for_file(self, path: str) -> Settings:
        return self.for_folder(os.path.dirname(path))

    def for_folder(self, folder: str) -> Settings:
        if folder not in self._found:
            own, parent = _read(os.path.join(folder, "pyproject.toml")), os.path.dirname(folder)
            self._found[folder] = (
                self._overridden(own or Settings()) if own or parent == folder else self.for_folder(parent)
            )
        return self._found[folder]

    def _overridden(self, settings: Settings) -> Settings:
        if self._select is not None:
            settings = replace(settings, select=self._select, ignore=frozenset())
        return replace(settings, ignore=settings.ignore | self._ignore)


def _read(path: str) -> Settings | None:
    try:
        with open(path, "rb") as file:
            data = file.read()
        text = data.decode(json.detect_encoding(data))
        table = _parse(text).get("tool", {}).get("loadaudit") if "loadaudit" in text else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, AttributeError) as error:
        raise Refusal(f"cannot read {path}: {error}") from error
    return None if table is None else _settings(table, path)


def _parse(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def _settings(table: Any, path: str) -> Settings:
    def require(holds: object, key: str, kind: str) -> None:
        if not holds:
            raise Refusal(f"`{key}` in {path} must be {kind}")

    def is_strings(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)

    require(isinstance(table, dict), "tool.loadaudit", "a table")
    for key, value in table.items():
        if key not in _KEYS:
            raise Refusal(f"unknown key `{key}` in [tool.loadaudit] of {path}; the keys are {', '.join(_KEYS)}")
        require(key not in _LISTS or is_strings(value), key, "a list of strings")
        require(key != "baseline" or isinstance(value, str), key, "a path")
        require(key != "batches" or (type(value) is int and value > 0), key, "a whole number above 0")
        require(key != "timeout" or (type(value) in (int, float) and value > 0), key, "a number above 0")
    per_file = table.get("per-file-ignores", {})
    require(
        isinstance(per_file, dict) and all(map(is_strings, per_file.values())), "per-file-ignores", "a table of lists"
    )
    root, defaults = os.path.dirname(path), Settings()
    return Settings(
        root=root,
        select=expand(table["select"], f"`select` of {path}") if "select" in table else None,
        ignore=expand(table.get("ignore", ()), f"`ignore` of {path}"),
        exclude=tuple(table.get("exclude", ())),
        per_file_ignores=tuple(
            (each, expand(codes, f"`per-file-ignores` of {path}")) for each, codes in per_file.items()
        ),
        guarded_packages=tuple(table.get("guarded-packages", defaults.guarded_packages)),
        openers=tuple(table.get("openers", ())),
        fail_on=FailOn.parse(table.get("fail-on", ()), f"`fail-on` of {path}"),
        baseline=os.path.join(root, table["baseline"]) if "baseline" in table else None,
        batches=table.get("batches", defaults.batches),
        timeout=table.get("timeout", defaults.timeout),
        writable=tuple(os.path.join(root, os.path.expanduser(each)) for each in table.get("writable", ())),
        allowed_hosts=tuple(parse_host(each, f"`allow-host` of {path}") for each in table.get("allow-host", ())),
    )
