"""Stop each write to a remote store before it is sent. No view of the files reaches that far."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

from .state import Denied, ViewState

_AWS_READS = re.compile(
    r"(Batch|Transact)?Get|Head|List|Describe|Select|Query|Scan|Search|Lookup|AssumeRole|Decrypt|Create(Session|Token)$"
)
_HUB_READS = re.compile(r"/paths-info(/|$)|/api/validate-yaml$|/api/v\d/")
# Those that are not on this machine's disks or in its memory pass each write on to another file system.
_LOCAL_PROTOCOLS = {
    *("file", "local", "memory", "data", "dir", "generic", "reference", "asyncwrapper", "async_wrapper"),
    *("zip", "tar", "libarchive", "gzip", "bz2", "xz", "lz4", "zstd"),
    *("cached", "blockcache", "filecache", "simplecache"),
}
_LOCAL_BASES = ("LocalFileSystem", "DirFileSystem", "CachingFileSystem", "AsyncFileSystemWrapper")
_CHANGING = ("pipe", "pipe_file", "put", "put_file", "cp_file", "copy", "mv", "mv_file", "touch", "chmod", "setxattr")
_REMOVING = ("rm", "rm_file", "rmdir")
_OPENING = ("open", "_open", "open_async")
_MAKING_FOLDERS = ("mkdir", "makedirs")


class RemoteStores:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._guarded: set[type] = set()

    def _stop(self, what: str) -> Denied:
        return self._state.report(
            Denied(
                f"the run tried to change a remote store ({what}), which cannot be made private. Nothing was sent. "
                "Have it write to a local folder for the audit, or allow real writes with `--no-isolation`"
            )
        )

    def guard_botocore(self, endpoint: Any) -> None:
        """aiobotocore, and so s3fs, inherits this method."""

        def check(_: Any, operation_model: Any, request_dict: dict[str, Any]) -> None:
            if not _AWS_READS.match(operation_model.name):
                raise self._stop(f"{operation_model.name} {request_dict['url'].partition('?')[0]}")

        _precede(endpoint.Endpoint, "make_request", check)

    def guard_native_s3_transfers(self, crt: Any) -> None:
        """On some machines boto3 hands transfers to a native client."""

        def check(*arguments: Any, **options: Any) -> None:
            raise self._stop("an S3 upload or delete")

        for name in ("upload", "delete"):
            _precede(crt.CRTTransferManager, name, check)

    def guard_hub(self, http: Any) -> None:
        """At the HTTP client, which every call goes through, whichever library a release is built on."""

        def check(client: Any, request: Any, **options: Any) -> None:
            if request.method in ("GET", "HEAD") or "hf_hub/" not in request.headers.get("user-agent", ""):
                return
            url = str(request.url).partition("?")[0]
            if request.method != "POST" or (re.search("/api/|/info/lfs/", url) and not _HUB_READS.search(url)):
                raise self._stop(f"{request.method} {url}")

        for library, client in (("httpx2", "Client"), ("httpx", "Client"), ("requests", "Session")):
            if hasattr(http, library):
                _precede(getattr(sys.modules[library], client), "send", check)

    def guard_hub_buckets(self, api: Any) -> None:
        """Their content is sent by native code, ahead of any request that the client sees."""

        def check(_: Any, bucket_id: str = "", *arguments: Any, **options: Any) -> None:
            raise self._stop(f"the bucket {bucket_id}")

        if hasattr(api.HfApi, "_batch_bucket_files"):
            _precede(api.HfApi, "_batch_bucket_files", check)

    def guard_fsspec(self, spec: Any) -> None:
        """Each class as it is first used, since any package may bring one."""
        _precede(
            spec.AbstractFileSystem, "__init__", lambda own, /, *arguments, **options: self._guard_class(type(own))
        )
        classes = spec.AbstractFileSystem.__subclasses__()
        for cls in classes:  # A fork of a test may hold instances already.
            classes += cls.__subclasses__()
            if cls.protocol != "abstract" or cls._cache:
                self._guard_class(cls)

    def _guard_class(self, cls: Any) -> None:
        named = cls.protocol if isinstance(cls.protocol, (str, tuple, list)) else cls.__name__
        protocols = [named] if isinstance(named, str) else named
        is_local = _LOCAL_PROTOCOLS.intersection(protocols) or any(
            each.__name__ in _LOCAL_BASES for each in cls.__mro__
        )
        if is_local or cls in self._guarded:
            return
        self._guarded.add(cls)

        def changing(method: str) -> Callable[..., None]:
            def check(_: Any, *arguments: Any, **options: Any) -> None:
                paths = [each for each in (*arguments, *options.values()) if isinstance(each, str)][:2]
                raise self._stop(" ".join([protocols[0], method.lstrip("_"), *paths]))

            return check

        def opening(_: Any, path: Any = "", mode: str = "rb", *arguments: Any, **options: Any) -> None:
            if set(mode) & set("wax+"):
                raise self._stop(f"{protocols[0]} write {path}")

        for name in (prefix + each for each in (*_CHANGING, *_REMOVING) for prefix in ("", "_")):
            _precede(cls, name, changing(name))
        for name in _OPENING:
            _precede(cls, name, opening)
        # Readers make sure of a folder too, and an object store has none to make.
        for name in (prefix + each for each in _MAKING_FOLDERS for prefix in ("", "_")):
            _precede(cls, name, lambda *arguments, **options: None, instead=True)


def _precede(owner: Any, name: str, check: Callable[..., None], instead: bool = False) -> None:
    import inspect

    if not inspect.isfunction(original := inspect.getattr_static(owner, name, None)):
        return

    def method(*arguments: Any, **options: Any) -> Any:
        check(*arguments, **options)
        return None if instead else original(*arguments, **options)

    async def coroutine(*arguments: Any, **options: Any) -> Any:
        check(*arguments, **options)
        return None if instead else await original(*arguments, **options)

    setattr(owner, name, functools.wraps(original)(coroutine if inspect.iscoroutinefunction(original) else method))
