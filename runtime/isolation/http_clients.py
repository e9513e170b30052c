"""Let Python's HTTP clients read from any server, and check each of their requests before it is sent.

The keeper refuses every connection to a server outside the run, unless its socket bears the mark that is set here. So a
client that these hooks miss can reach nothing.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

from .gate import READING_MARK, Gate
from .http_reads import is_aws_read, only_reads, surely_changes

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_FRAMES_BELOW_CONNECT = 13
"""Enough for a SOCKS library between an `HTTPConnection` and its socket."""

_in_checked_request: ContextVar[bool] = ContextVar("in_checked_request", default=False)
_aws_operation: ContextVar[str] = ContextVar("aws_operation", default="")


@contextlib.contextmanager
def _holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class HttpClients:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def _check(self, method: str, host: str, port: int, target: str, headers: Iterable[str] = ()) -> None:
        """Raises `OSError` for a request that must not be sent. `headers` are only their names."""
        method, operation = method.upper(), _aws_operation.get()
        if any(name.lower() == "upgrade" for name in headers):
            # After a WebSocket's handshake, anything can be sent.
            self._gate.require_request(host, port, "an upgrade to another protocol", ends_run=False)
        elif not only_reads(method, host, target.partition("?")[0]) and not is_aws_read(operation):
            self._gate.require_request(host, port, operation or method, surely_changes(method))

    def guard_http_client(self, client: Any) -> None:
        """urllib, urllib3, requests, botocore and the SDKs of Google and Azure all send through this class."""
        from urllib.parse import urlsplit

        original = client.HTTPConnection.putrequest

        @functools.wraps(original)
        def putrequest(connection: Any, method: str, url: str, *rest: Any, **options: Any) -> Any:
            host, port, target = connection.host, connection.port, url
            if connection._tunnel_host:
                host, port = connection._tunnel_host, connection._tunnel_port
            elif url.startswith(("http://", "https://")):  # As a proxy is asked.
                parts = urlsplit(url)
                host, port, target = parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme], parts.path
            self._check(method, host, port, target)
            return original(connection, method, url, *rest, **options)

        client.HTTPConnection.putrequest = putrequest

    def guard_httpcore(self, httpcore: Any) -> None:
        """httpx sends through its pools, also each step of a redirect."""
        send = httpcore.ConnectionPool.handle_request
        # Without an asynchronous library, that pool is a stub.
        send_async: Any = getattr(httpcore.AsyncConnectionPool, "handle_async_request", None)

        def check(request: Any) -> None:
            url = request.url
            port = url.port or _DEFAULT_PORTS.get(url.scheme.decode(), 0)
            headers = [name.decode("latin-1") for name, _ in request.headers]
            try:
                self._check(request.method.decode(), url.host.decode(), port, url.target.decode("latin-1"), headers)
            except OSError as error:
                raise httpcore.ConnectError(str(error)) from error

        @functools.wraps(send)
        def handle_request(pool: Any, request: Any) -> Any:
            check(request)
            with _holding(_in_checked_request, True):
                return send(pool, request)

        @functools.wraps(send_async)
        async def handle_async_request(pool: Any, request: Any) -> Any:
            check(request)
            with _holding(_in_checked_request, True):
                return await send_async(pool, request)

        httpcore.ConnectionPool.handle_request = handle_request
        httpcore.AsyncConnectionPool.handle_async_request = handle_async_request

    def guard_aiohttp(self, connector: Any) -> None:
        """Each request asks its connector for a connection, whether new or kept."""
        original = connector.BaseConnector.connect

        @functools.wraps(original)
        async def connect(own: Any, req: Any, *rest: Any, **options: Any) -> Any:
            self._check(req.method, req.url.raw_host, req.url.port, req.url.raw_path, req.headers)
            with _holding(_in_checked_request, True):
                return await original(own, req, *rest, **options)

        connector.BaseConnector.connect = connect

    def before_connect(self, sock: Any, address: Any, keeper_sees_it: bool) -> None:
        """For Python's audit event."""
        if _in_checked_request.get() or _is_for_http_connection(sys._getframe()):
            if keeper_sees_it:
                _mark(sock.fileno())
        elif not keeper_sees_it:
            self._gate.require_connection(address)


def _is_for_http_connection(frame: FrameType | None) -> bool:
    """Subclasses bring a `connect` of their own, so no one method could be wrapped."""
    connection_class = getattr(sys.modules.get("http.client"), "HTTPConnection", None)
    for _ in range(_FRAMES_BELOW_CONNECT):
        if frame is None or connection_class is None:
            break
        if frame.f_code.co_name == "connect" and isinstance(frame.f_locals.get("self"), connection_class):
            return True
        frame = frame.f_back
    return False


def _mark(descriptor: int) -> None:
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | READING_MARK)
    except OSError as error:
        if error.errno != errno.EBADF:  # A closed socket is for `connect` to complain of.
            raise


def name_aws_operations(endpoint: Any) -> None:
    """For botocore and aiobotocore, so that the check of a request knows its operation."""
    import inspect

    owner = getattr(endpoint, "AioEndpoint", None) or endpoint.Endpoint
    original = owner._send_request

    def send(own: Any, request_dict: Any, operation_model: Any) -> Any:
        with _holding(_aws_operation, operation_model.name):
            return original(own, request_dict, operation_model)

    async def send_async(own: Any, request_dict: Any, operation_model: Any) -> Any:
        with _holding(_aws_operation, operation_model.name):
            return await original(own, request_dict, operation_model)

    owner._send_request = functools.wraps(original)(send_async if inspect.iscoroutinefunction(original) else send)


def download_from_hub_in_python(constants: Any) -> None:
    """The hub's faster downloaders are native code, whose requests cannot be checked."""
    constants.HF_HUB_DISABLE_XET = True
    constants.HF_HUB_ENABLE_HF_TRANSFER = False


def transfer_from_s3_in_python(transfer: Any) -> None:
    """On some machines boto3 would hand transfers to a native client."""
    transfer._should_use_crt = lambda config: False


def tell_names(gate: Gate, socket: Any) -> None:
    """A name can lead to other addresses at each lookup, so the keeper's own lookup would not do."""
    original = socket.getaddrinfo

    @functools.wraps(original)
    def getaddrinfo(host: Any, *rest: Any, **options: Any) -> Any:
        found = original(host, *rest, **options)
        if host:
            gate.tell_name(os.fsdecode(host), sorted({str(each[4][0]) for each in found}))
        return found

    socket.getaddrinfo = getaddrinfo
