"""Tell the HTTP requests that only read from those that may change a server."""

from __future__ import annotations

import re

_READING_METHODS = {"GET", "HEAD", "OPTIONS", "PROPFIND", "QUERY"}
_CHANGING_METHODS = {"PUT", "PATCH", "DELETE"}

# Requests that readers of remote stores need, and that change nothing in spite of their method.
_READS_BY_OTHER_METHODS = (
    # The Hugging Face hub, or a mirror of it, describes files.
    r"POST [^/]*(/.*)?/api/(models|datasets|spaces|buckets)/.+/paths-info(/.*)?",
    # A cloud machine's metadata service, and the clouds' sign-in services, give a token.
    r"PUT [^/]*/latest/api/token",
    r"POST (oauth2|sts|www)\.googleapis\.com(/.*)?/token",
    r"POST accounts\.google\.com/o/oauth2/token",
    r"POST iamcredentials\.googleapis\.com/.*:generateAccessToken",
    r"POST login\.microsoftonline\.[a-z]+/.*/token",
)
_AWS_READS = (
    r"(Batch|Transact)?Get|Head|List|Describe|Select|Query|Scan|Search|Lookup|AssumeRole|Decrypt|Create(Session|Token)$"
)


def only_reads(method: str, host: str, path: str) -> bool:
    if method in _READING_METHODS:
        return True
    request = f"{method} {host}{path}"
    return any(re.fullmatch(pattern, request) for pattern in _READS_BY_OTHER_METHODS)


def is_aws_read(operation: str) -> bool:
    """Most of AWS takes every operation as a POST, so its name has to tell."""
    return bool(re.match(_AWS_READS, operation))


def surely_changes(method: str) -> bool:
    """A POST may as well be a ping or a query, which the code can do without."""
    return method in _CHANGING_METHODS
