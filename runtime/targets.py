"""Import what `FILE.py:NAME` or `package.module:NAME` names."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

from . import notebooks
from .isolation.paths import real_path
from .origins import Frame, frame_at


class BadTarget(Exception):
    """The message is the whole story; no traceback is needed."""


def module_name(location: str, root: str) -> tuple[str, str | None]:
    """The name to import, and the folder that must be on `sys.path` for a file."""
    if location.endswith(notebooks.SUFFIX):
        return notebooks.module_name(location), os.path.dirname(os.path.abspath(os.path.join(root, location)))
    if not location.endswith(".py"):
        return location, None
    folder, name = os.path.split(os.path.abspath(os.path.join(root, location)).removesuffix(".py"))
    while os.path.exists(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    return name.removesuffix(".__init__"), folder


def load(spec: str, root: str) -> Any:
    """Imports by name, as a spawned worker will have to."""
    location, _, attribute = spec.rpartition(":")
    path = os.path.join(root, location)
    name, folder = module_name(location, root)
    is_notebook = location.endswith(notebooks.SUFFIX)
    if folder and not is_notebook and "." in os.path.basename(path).removesuffix(".py"):
        raise BadTarget(f"{location} has a dot in its name, so Python cannot import it")
    sys.path[:0] = [entry for entry in dict.fromkeys((folder, root)) if entry]
    if is_notebook:
        module = notebooks.run_up_to(real_path(path), attribute.partition(".")[0])
    else:
        module = importlib.import_module(name)
    if folder and not is_notebook and not os.path.samefile(getattr(module, "__file__", None) or root, path):
        raise BadTarget(f"{location} has the name of another module, {module!r}; rename it")
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", None) == name and key[0] != "_"
        ]
        if is_notebook and not own:
            raise BadTarget(f"no cell of {location} defines `{attribute}`") from None
        raise BadTarget(
            f"{location} has no `{attribute}`; it defines {', '.join(own) or 'no function or class'}"
        ) from None


def place_of(spec: str, root: str) -> Frame:
    """The file of a target that has been loaded: the place for a finding that has no better one."""
    module = sys.modules[module_name(spec.rpartition(":")[0], root)[0]]
    return frame_at(module.__file__ or spec, 1, "")
