"""Keep an audit out of the experiment trackers."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
}
_LOCAL_STORE = re.compile(r"file:|sqlite:|(?!databricks)[^:]*$")


def disable_wandb(wandb: Any) -> None:
    """A mode given in the code would win over the variable."""
    original = wandb.init

    @functools.wraps(original)
    def init(*arguments: Any, **options: Any) -> Any:
        return original(*arguments, **options | {"mode": "disabled"})

    wandb.init = init


def keep_mlflow_local(utils: Any) -> None:
    """A tracking server or database, wherever it was named, gives way to a folder in the view."""
    original = utils._resolve_tracking_uri

    @functools.wraps(original)
    def resolve(*arguments: Any, **options: Any) -> Any:
        if _LOCAL_STORE.match(str(uri := original(*arguments, **options))):
            return uri
        os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
        return "file://" + os.path.join(os.environ.get("TMPDIR", "/tmp"), "mlruns-of-the-audit")

    utils._resolve_tracking_uri = resolve
