"""What `--allow-host` takes, and which servers it then opens. No name is really looked up."""

import socket

import pytest

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system.hosts import parse_address, parse_host
from loadaudit.auditor.verify.isolation.allowed import Allowed
from loadaudit.auditor.verify.isolation.sockets import Endpoint

NAMES = {"db.lab.invalid": "192.0.2.1", "shards.lab.invalid": "192.0.2.2"}


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    asked = []

    def look_up(name, *rest, **options):
        asked.append(name)
        if name not in NAMES:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (NAMES[name], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def allowing(text):
    return Allowed([parse_host(text, "--allow-host")])


def endpoint(address, port):
    return Endpoint(parse_address(address), port)


@pytest.mark.parametrize(
    ("given", "opened", "closed"),
    [
        ("192.0.2.1", ("192.0.2.1", 5432), ("192.0.2.2", 5432)),
        ("192.0.2.1:5432", ("::ffff:192.0.2.1", 5432), ("192.0.2.1", 6379)),
        ("192.0.2.0/30", ("192.0.2.2", 1), ("192.0.2.4", 1)),
        ("[2001:db8::1]:6379", ("2001:db8::1", 6379), ("2001:db8::1", 6380)),
        ("127.0.0.1:6379", ("::1", 6379), ("127.0.0.2", 6379)),
        ("DB.lab.invalid.:5432", ("192.0.2.1", 5432), ("192.0.2.2", 5432)),
    ],
)
def test_what_is_opened(given, opened, closed):
    allowed = allowing(given)
    assert allowed.has_endpoint(endpoint(*opened)) and not allowed.has_endpoint(endpoint(*closed))


def test_a_wildcard_opens_subdomains_only():
    allowed = allowing("*.lab.invalid:443")
    assert allowed.has_name("shards.lab.invalid", 443)
    assert not allowed.has_name("otherlab.invalid", 443) and not allowed.has_name("shards.lab.invalid", 80)


def test_a_programs_server_is_known_by_the_url_in_its_command(lookups):
    allowed, server = allowing("*.lab.invalid"), endpoint("192.0.2.2", 443)
    assert not allowed.has_endpoint(server) and allowed.shown(server) == "192.0.2.2:443"
    allowed.learn_from(["curl", "-s", "https://me:made@up@shards.lab.invalid/0.tar", "s3://bucket/0.tar"])
    assert allowed.has_endpoint(server) and allowed.shown(server) == "shards.lab.invalid:443"
    assert lookups == ["shards.lab.invalid"]


@pytest.mark.parametrize("text", ["", "db:0", "db:70000", "db:port", "two words", "*", "redis://:madeUp@db.invalid"])
def test_a_bad_host_is_refused_without_its_password(text):
    with pytest.raises(Refusal, match="--allow-host takes HOST") as refusal:
        parse_host(text, "--allow-host")
    assert "madeUp" not in str(refusal.value)
