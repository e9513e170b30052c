"""Install the hooks, in each process as it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from . import relocation, trackers
from .databases import Databases
from .memmaps import defer_copies
from .placeholders import hide_placeholders
from .remote import RemoteStores
from .state import VIEW_VARIABLE, WORKING_COPY_VARIABLE, ViewState

WhenImported = Callable[[str, Callable[[Any], None]], None]
OnAudit = Callable[[str, Callable[..., None]], None]


def install(when_imported: WhenImported, on_audit: OnAudit) -> None:
    """Call it before any probe starts, so that none takes these hooks for the user's patches."""
    if not os.environ.get(VIEW_VARIABLE):
        return
    state, working_copy = ViewState.load(os.environ[VIEW_VARIABLE]), os.environ.get(WORKING_COPY_VARIABLE, "")
    databases, remote = Databases(state, working_copy), RemoteStores(state)
    on_audit("sqlite3.connect", databases.before_sqlite_connects)
    for module, hook in (
        ("numpy", partial(defer_copies, state)),
        ("shutil", _remove_trees_by_path),
        ("sqlite3", databases.watch_sqlite),
        ("lmdb", databases.watch_lmdb),
        ("botocore.endpoint", remote.guard_botocore),
        ("s3transfer.crt", remote.guard_native_s3_transfers),
        ("fsspec.spec", remote.guard_fsspec),
        ("huggingface_hub.utils._http", remote.guard_hub),
        ("huggingface_hub.hf_api", remote.guard_hub_buckets),
        ("wandb", trackers.disable_wandb),
        ("mlflow.tracking._tracking_service.utils", trackers.keep_mlflow_local),
    ):
        when_imported(module, hook)
    if working_copy:
        _install_for_working_copy(state, working_copy, when_imported, on_audit)


def _remove_trees_by_path(shutil: Any) -> None:
    """A folder that is already open can no longer be made private."""
    shutil._use_fd_functions, shutil._rmtree_impl = False, shutil._rmtree_unsafe


def _install_for_working_copy(state: ViewState, root: str, when_imported: WhenImported, on_audit: OnAudit) -> None:
    hide_placeholders()
    relocation.move_search_path(state, root)
    when_imported("datasets.data_files", partial(relocation.keep_dataset_fingerprints, root))
    for name in {"huggingface_hub.constants", "datasets.config"}.intersection(sys.modules):
        relocation.move_cache_constants(state, root, sys.modules[name])
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    if not state.has_broker:
        from .audited_writes import AuditedWrites

        writes = AuditedWrites(state, root)
        for event, handler in writes.handlers.items():
            on_audit(event, handler)
        when_imported("torch.serialization", writes.watch_torch_save)
