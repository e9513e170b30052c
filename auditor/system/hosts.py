"""Servers as users name them, in `--allow-host` and in messages."""

from __future__ import annotations

import ipaddress
import os
import re
from typing import NamedTuple

from loadaudit.auditor.errors import Refusal

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NAME = re.compile(r"(\*\.)?\w[\w.-]*")
_WITH_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:\[\]]+))(?::(?P<port>[0-9]+))?")
_HIGHEST_PORT = 65535


class AllowedHost(NamedTuple):
    """Exactly one of `name`, `network` and `path` is set."""

    name: str = ""
    """In lower case. `*.` at its start stands for any subdomain."""
    network: Network | None = None
    path: str = ""
    """A Unix socket or a folder of them, or `@` and an abstract socket's name."""
    port: int | None = None

    def has_port(self, port: int) -> bool:
        return self.port in (None, port)

    def has_name(self, name: str) -> bool:
        name = name.lower().rstrip(".")
        if self.name.startswith("*."):
            return name.endswith(self.name[1:])
        return bool(self.name) and name == self.name


def parse_host(text: str, origin: str) -> AllowedHost:
    """`origin` says where the user wrote it."""
    if text.startswith("/"):
        return AllowedHost(path=os.path.realpath(text))
    if text.startswith("@") and text[1:]:
        return AllowedHost(path=text)
    if network := _network(text):
        return AllowedHost(network=network)
    if parts := _WITH_PORT.fullmatch(text):
        host = parts["bracketed"] or parts["plain"]
        port = int(parts["port"]) if parts["port"] else None
        if port is None or 0 < port <= _HIGHEST_PORT:
            if network := _network(host):
                return AllowedHost(network=network, port=port)
            if _NAME.fullmatch(host):
                return AllowedHost(name=host.lower().rstrip("."), port=port)
    # A URL may hold a password, so it is not repeated.
    given = "a URL" if "://" in text or "@" in text else f"`{text}`"
    raise Refusal(f"{origin} takes HOST, HOST:PORT or the absolute path of a Unix socket, not {given}")


def _network(text: str) -> Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def parse_address(text: str | bytes) -> Address:
    """From text or packed bytes. An IPv4 address is the same whether or not it is written as IPv6."""
    address = ipaddress.ip_address(text.partition("%")[0] if isinstance(text, str) else text)
    return getattr(address, "ipv4_mapped", None) or address


def shown_server(host: object, port: int) -> str:
    """As `--allow-host` takes it."""
    if not port:
        return str(host)
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
