"""The servers that the user has opened to the run with `--allow-host`."""

from __future__ import annotations

import contextlib
import re
import socket
import time
from collections import defaultdict
from collections.abc import Sequence

from loadaudit.auditor.system.hosts import Address, AllowedHost, parse_address, shown_server
from loadaudit.auditor.verify.isolation.sockets import Endpoint
from loadaudit.runtime.isolation.paths import is_within

_LOCALHOST = (parse_address("127.0.0.1"), parse_address("::1"))
_SECONDS_BETWEEN_LOOKUPS = 1.0
# Only where the scheme is followed by a host: in `s3://`, it is a bucket.
_HOST_OF_URL = re.compile(
    r"\b(?:https?|ftps?|grpcs?|postgres(?:ql)?|mysql|rediss?|mongodb|amqps?)(?:\+\w+)?://"
    r"(?:[^/\s]*@)?([A-Za-z][\w.-]*)(?=(?::[0-9]+)?(?:[/?\s]|$))"
)
_MOST_NAMES_IN_COMMAND = 4


class Allowed:
    def __init__(self, hosts: Sequence[AllowedHost]) -> None:
        self._hosts = hosts
        self._names: dict[Address, list[str]] = defaultdict(list)
        """What the run, or we, have looked up to arrive at each address. The latest comes last."""
        self._looked_up: dict[str, float] = {}

    def learn(self, name: str, addresses: Sequence[Address]) -> None:
        for address in addresses:
            self._names[address] = [*(each for each in self._names[address] if each != name), name]

    def knows(self, address: Address) -> bool:
        """Whether any name is known for it."""
        return bool(self._names.get(address))

    def learn_from(self, command: Sequence[str]) -> None:
        """A program such as curl looks its server up unseen, but has the name in a URL among its words."""
        names = dict.fromkeys(_HOST_OF_URL.findall(" ".join(command)))
        for name in list(names)[:_MOST_NAMES_IN_COMMAND]:
            self._look_up(name.lower())

    def shown(self, endpoint: Endpoint) -> str:
        """By the name that the run used, where that is known."""
        names = self._names.get(endpoint.address)
        host = names[-1] if names and not endpoint.address.is_loopback else endpoint.address
        return shown_server(host, endpoint.port)

    def has_socket(self, place: str) -> bool:
        return is_within(place, *(each.path for each in self._hosts if each.path))

    def has_name(self, name: str, port: int) -> bool:
        """`name` may be an address too."""
        if any(each.has_port(port) and each.has_name(name) for each in self._hosts):
            return True
        try:
            address = parse_address("127.0.0.1" if name == "localhost" else name)
        except ValueError:
            return False
        return self.has_endpoint(Endpoint(address, port))

    def has_address(self, endpoint: Endpoint) -> bool:
        """Whether the user gave the address itself. Many names can share one, so a name does not open the others."""
        networks = [each.network for each in self._hosts if each.network and each.has_port(endpoint.port)]
        return any(address in network for address in _spellings(endpoint.address) for network in networks)

    def has_endpoint(self, endpoint: Endpoint) -> bool:
        if self.has_address(endpoint):
            return True
        hosts = [each for each in self._hosts if each.name and each.has_port(endpoint.port)]
        if self._is_known_as(endpoint.address, hosts):
            return True
        for host in hosts:
            self._look_up(host.name)
        return self._is_known_as(endpoint.address, hosts)

    def _is_known_as(self, address: Address, hosts: Sequence[AllowedHost]) -> bool:
        names = [name for spelling in _spellings(address) for name in self._names.get(spelling, ())]
        return any(host.has_name(name) for host in hosts for name in names)

    def _look_up(self, name: str) -> None:
        """For native code, whose own lookups we do not see."""
        is_fresh = time.monotonic() < self._looked_up.get(name, 0) + _SECONDS_BETWEEN_LOOKUPS
        if name.startswith("*") or is_fresh:
            return
        with contextlib.suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            self.learn(name, [parse_address(str(each[4][0])) for each in found])
        self._looked_up[name] = time.monotonic()


def _spellings(address: Address) -> Sequence[Address]:
    """Clients of `localhost` try each of its addresses in turn."""
    return _LOCALHOST if address in _LOCALHOST or address.is_unspecified else (address,)
