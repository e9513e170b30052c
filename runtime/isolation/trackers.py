"""Let a script that logs to an experiment tracker run without its server.

A refused connection alone would do no harm either, but the script would fail at its first line of logging.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from .gate import Gate

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
}
USERS_WANDB_MODE = "LOADAUDIT_WANDB_MODE"
"""Keeps what `WANDB_MODE` was, for a run that may reach the server."""

_WANDB, _MLFLOW = "Weights & Biases", "MLflow"
_WANDB_READS = ("use_artifact", "use_model", "restore")
_LOCAL_STORE = r"file:|sqlite:|(?!databricks)[^:]*$"
_IDS_ON_THE_SERVER = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_PARENT_RUN_ID")
_PORTS = {"http": 80, "postgresql": 5432, "mysql": 3306, "mssql": 1433}


class Trackers:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._allowed_stores: dict[str, bool] = {}
        self._replaced_store: tuple[str, int] | None = None

    def disable_wandb(self, wandb: Any) -> None:
        """A mode given in the code would win over the variable."""
        server = _server_of(os.environ.get("WANDB_BASE_URL") or "https://api.wandb.ai")
        if self._gate.allows(*server):
            if os.environ.get("WANDB_MODE") == TRACKERS_OFF["WANDB_MODE"]:
                os.environ["WANDB_MODE"] = os.environ.get(USERS_WANDB_MODE) or "online"
            return
        original = wandb.init

        def noting(read: Callable[..., Any]) -> Callable[..., Any]:
            def note_and_read(*arguments: Any, **options: Any) -> Any:
                self._gate.tell_tracker(_WANDB, *server, was_needed=True)
                return read(*arguments, **options)

            return note_and_read

        @functools.wraps(original)
        def init(*arguments: Any, **options: Any) -> Any:
            self._gate.tell_tracker(_WANDB, *server, was_needed=False)
            run = original(*arguments, **options | {"mode": "disabled"})
            for owner in (run, wandb):
                for name in _WANDB_READS:
                    if hasattr(owner, name):
                        setattr(owner, name, noting(getattr(owner, name)))
            return run

        wandb.init = init

    def keep_mlflow_local(self, utils: Any) -> None:
        """A tracking server or database, wherever it was named, gives way to a folder in the view."""
        original = utils._resolve_tracking_uri

        @functools.wraps(original)
        def resolve(*arguments: Any, **options: Any) -> Any:
            uri = original(*arguments, **options)
            if re.match(_LOCAL_STORE, str(uri)) or self._may_use(str(uri)):
                return uri
            os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
            return "file://" + os.path.join(os.environ.get("TMPDIR", "/tmp"), "mlruns-of-the-audit")

        utils._resolve_tracking_uri = resolve

    def _may_use(self, uri: str) -> bool:
        if uri not in self._allowed_stores:
            is_databricks = uri.startswith("databricks")
            server = _server_of(os.environ.get("DATABRICKS_HOST", "databricks") if is_databricks else uri)
            self._allowed_stores[uri] = self._gate.allows(*server)
            if not self._allowed_stores[uri]:
                self._replace_store(server)
        return self._allowed_stores[uri]

    def _replace_store(self, server: tuple[str, int]) -> None:
        """The folder starts empty, so a run that a platform has made for the script begins anew there."""
        self._gate.tell_tracker(_MLFLOW, *server, was_needed=False)
        is_first, self._replaced_store = self._replaced_store is None, server
        if not is_first:
            return
        for name in _IDS_ON_THE_SERVER:
            os.environ.pop(name, None)
        if exceptions := sys.modules.get("mlflow.exceptions"):
            self._note_failures(exceptions.MlflowException, server)

    def _note_failures(self, error_class: Any, server: tuple[str, int]) -> None:
        """What the script looks up in the folder, such as a run to resume, is not found."""
        original = error_class.__init__

        @functools.wraps(original)
        def __init__(error: Any, *arguments: Any, **options: Any) -> None:
            original(error, *arguments, **options)
            if getattr(error, "error_code", "") == "RESOURCE_DOES_NOT_EXIST":
                self._gate.tell_tracker(_MLFLOW, *server, was_needed=True)

        error_class.__init__ = __init__


def _server_of(url: str) -> tuple[str, int]:
    from urllib.parse import urlsplit

    parts = urlsplit(url if "://" in url else f"https://{url}")
    usual_port = _PORTS.get(parts.scheme.partition("+")[0], 443)
    try:
        return parts.hostname or "localhost", parts.port or usual_port
    except ValueError:
        return parts.hostname or "localhost", usual_port
