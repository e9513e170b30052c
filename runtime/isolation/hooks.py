"""Install the hooks, in each process as it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from . import http_clients, relocation
from .databases import Databases
from .gate import Gate
from .interruptions import repeat_connections
from .memmaps import defer_copies
from .placeholders import hide_placeholders
from .state import VIEW_VARIABLE, WORKING_COPY_VARIABLE, ViewState
from .trackers import Trackers

WhenImported = Callable[[str, Callable[[Any], None]], None]
OnAudit = Callable[[str, Callable[..., None]], None]


def install(when_imported: WhenImported, on_audit: OnAudit) -> None:
    """Call it before any probe starts, so that none takes these hooks for the user's patches."""
    if not os.environ.get(VIEW_VARIABLE):
        return
    state, working_copy = ViewState.load(os.environ[VIEW_VARIABLE]), os.environ.get(WORKING_COPY_VARIABLE, "")
    databases = Databases(state, working_copy)
    on_audit("sqlite3.connect", databases.before_sqlite_connects)
    for module, hook in (
        ("numpy", partial(defer_copies, state)),
        ("shutil", _remove_trees_by_path),
        ("sqlite3", databases.watch_sqlite),
        ("lmdb", databases.watch_lmdb),
    ):
        when_imported(module, hook)
    _install_for_servers(state, when_imported, on_audit)
    if working_copy:
        _install_for_working_copy(state, working_copy, when_imported, on_audit)


def _install_for_servers(state: ViewState, when_imported: WhenImported, on_audit: OnAudit) -> None:
    gate = Gate(state)
    clients, trackers = http_clients.HttpClients(gate), Trackers(gate)
    on_audit("socket.connect", partial(clients.before_connect, keeper_sees_it=state.has_broker))
    if state.has_broker:
        when_imported("socket", repeat_connections)
    else:
        for event in ("socket.sendto", "socket.sendmsg"):
            on_audit(event, lambda sock, address: gate.require_connection(address) if address else None)
    for module, hook in (
        ("socket", partial(http_clients.tell_names, gate)),
        ("http.client", clients.guard_http_client),
        ("httpcore", clients.guard_httpcore),
        ("httpcore2", clients.guard_httpcore),
        ("aiohttp.connector", clients.guard_aiohttp),
        ("botocore.endpoint", http_clients.name_aws_operations),
        ("aiobotocore.endpoint", http_clients.name_aws_operations),
        ("boto3.s3.transfer", http_clients.transfer_from_s3_in_python),
        ("huggingface_hub.constants", http_clients.download_from_hub_in_python),
        ("wandb", trackers.disable_wandb),
        ("mlflow.tracking._tracking_service.utils", trackers.keep_mlflow_local),
    ):
        when_imported(module, hook)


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
