"""Find the secrets that a text gives away by their form: in a URL, after a name, or by a token's prefix.

The text may be hostile. Every pattern here either is bounded in length or consumes all that it scans, so that a search
takes linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.auditor.report.secret_names import (
    Secrecy,
    is_secret,
    is_stand_in,
    is_switch,
    looks_random,
    may_name_a_key,
    secrecy_of,
)


class Span(NamedTuple):
    start: int
    end: int


# Nearly all text has none of these, and is passed over after one search.
_HINT = re.compile(
    r"://|@tcp|curl|mysql|redis-cli|pass|pw|secret|token|key|auth|cookie|cred|_pat|-pat|sig|hmac|jwt|bearer"
    r"|hf_|gh[pousr]_|glpat|sk[-_]|xox|akia|asia|aiza|ya29|eyj|pypi-|npm_|dapi|wandb_"
)

_TOKEN = re.compile(
    r"""
    (?: (?<![A-Za-z0-9]) | (?<=\\[nrt]) | (?<=[0-9]m) )  # A word's start, also after an escape or a colour code.
    (?: Bearer[ ] (?P<bearer> [\w.~+/=-]{16,} )
      | (?: hf | gh[pousr] | npm | sk_live ) _ [A-Za-z0-9]{20,}
      | (?: github_pat_ | glpat- | wandb_v1_ | pypi-AgE | xox[abeprs]- | AIza | ya29\. ) [\w-]{20,}
      | (?P<ambiguous> sk- [\w-]{20,} )
      | (?: AKIA | ASIA ) [A-Z0-9]{16} \b
      | dapi [0-9a-f]{32}
      | eyJ [\w-]{16,} (?: \.[\w-]+ ){0,4}
    )
    """,
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\n)*([A-Za-z0-9+/=\s\\]*)")
_WEBHOOK = re.compile(r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)")
_MYSQL_DSN = re.compile(r"\w:([^\s:'\"]+)@tcp\(")
_CURL_USER = re.compile(r"\bcurl\b.{0,200}? (?:-u|--user) ['\"]?[^\s:]{1,80}:([^\s'\"]+)")
_CLIENT_PASSWORD = re.compile(r"\b(?:redis-cli\b.{0,200}? -a |mysql(?:dump)? (?:.{0,200}? )?-p)['\"]?([^\s'\"]+)")
_KEY_IN_QUERY = re.compile(r"[?&]\w{0,20}key=([\w-]+)", re.IGNORECASE)
# Errors often quote a query without its host, and a redirect holds one in percent-encoding.
_SIGNED_QUERY = re.compile(
    r"""
    (?: [?&] | &amp; | %3F | %26 )
    (?: [\w-]{0,20} (?: signature | credential | security-token | accesskeyid ) | sig | hmac | jwt )
    (?: = | %3D )
    ( (?: (?!%26) [^\s&'"`<>(),\\] )+ )
    """,
    re.VERBOSE | re.IGNORECASE,
)

_URL = re.compile(r"://((?:(?!://)[^\s'\"`<>])*)")
_AUTHORITY = re.compile(r"[^/?#]*")
_PORT = re.compile(r"\d+(?:\W|$)|[{$%:]|$")
# In these, only a port or a password can follow a colon. In `docker://ubuntu:latest`, it is a tag.
_SERVER_SCHEME = re.compile(r"(?:https?|ftps?|s3|sql|postgres|rediss?|mongodb|amqps?)(?:\+\w+)?$")
_LONGEST_SCHEME = 30

_NAME = re.compile(
    r"""
    (?<![\w-]) (?P<name> [\w-]{2,80} )
    (?: (?P<equals> = ) (?!=)
      | (?P<assigned> (?: \\?["'] \]? | :[ ]str )? [ ]{0,40} = [ ]{0,4} ) (?!=)
      | (?P<colon> (?: \\?["'] )? : [ \t]{0,40} )
      | (?P<listed> ["'] , [ ]? ) (?=["'])
      | (?P<space> [ ]{1,4} ) (?!-)
    )
    """,
    re.VERBOSE | re.ASCII,
)
_SCHEME = r"(?P<scheme> (?: Bearer | Basic | Token ) [ ] )?"
_QUOTED = re.compile(
    rf"""[bfr]? (?P<quote> \\?["'] ) {_SCHEME} (?P<value> (?: (?!(?P=quote)) (?: \\. | . ) )* )""", re.VERBOSE
)
# A comma, a semicolon or an ampersand belongs to the value, unless another setting follows it.
_UNQUOTED = re.compile(
    rf"""{_SCHEME} (?P<value> (?: [^\s'"`,;&] | [,;&] (?! [\w -]{{1,40}}= | [\s'"] | $ ) )* )""", re.VERBOSE
)
# A call, a subscript, an attribute, a bracket, or a variable that is an argument.
_EXPRESSION = re.compile(
    r"""
      [A-Za-z_] [\w.]{0,80} [(\[] (?= .{0,80} [)\]] | \r?\n | $ )
    | [a-z_]{1,40} (?: \.[A-Za-z_]{1,40} ){1,8} (?![\w.])
    | [(\[{]
    | [A-Za-z_]{1,40} [,)]
    """,
    re.VERBOSE,
)
_PLAIN_WORD = re.compile(r"[A-Za-z_]+")
_VARIABLE_NAME = re.compile(r"[A-Z]+_[A-Z_]+")
_END_OF_LINE = re.compile(r"[\r\n]|$")


def find_secrets(text: str) -> list[Span]:
    """Where the secrets are. The spans may overlap, and are in no order."""
    if not _HINT.search(text.lower()):
        return []
    spans = [*_tokens(text), *_url_credentials(text), *_named_values(text)]
    for pattern in (_SIGNED_QUERY, _PRIVATE_KEY, _WEBHOOK, _MYSQL_DSN, _CURL_USER, _CLIENT_PASSWORD):
        spans += [Span(*match.span(1)) for match in pattern.finditer(text)]
    spans += [Span(*match.span(1)) for match in _KEY_IN_QUERY.finditer(text) if looks_random(match[1])]
    return [span for span in spans if not is_stand_in(text[span.start : span.end])]


def _tokens(text: str) -> Iterator[Span]:
    for match in _TOKEN.finditer(text):
        if match["bearer"]:
            if not match["bearer"].isalpha():
                yield Span(*match.span("bearer"))
        elif not match["ambiguous"] or looks_random(match[0]):
            yield Span(*match.span())


def _url_credentials(text: str) -> Iterator[Span]:
    """The password of each URL, and its user where that is a token."""
    for url in _URL.finditer(text):
        start = url.start(1)
        scheme = text[max(url.start() - _LONGEST_SCHEME, 0) : url.start()]
        is_server = _SERVER_SCHEME.search(scheme) is not None
        may_be_cut = is_server and url.end() == len(text)
        user, _, password = _user_info(url[1], may_be_cut).partition(":")
        if is_server and looks_random(user):
            yield Span(start, start + len(user))
        if password:
            password_start = start + len(user) + 1
            yield Span(password_start, password_start + len(password))


def _user_info(address: str, may_be_cut: bool) -> str:
    """The `user:password` at the start of what follows `://`, or nothing."""
    authority = _AUTHORITY.findall(address)[0]
    if "@" in authority:
        return address[: authority.rindex("@")]
    after_colon = authority.partition(":")[2]
    if authority.startswith("[") or _PORT.match(after_colon):
        return ""
    # What follows the colon is no port. So it is a password that holds a slash, or one whose end was cut off.
    if "@" in address:
        return address.partition("@")[0]
    return address if may_be_cut and address == authority else ""


def _named_values(text: str) -> Iterator[Span]:
    """The values after names of secrets, in commands, settings, headers, printed objects and source code."""
    position = 0
    while named := _NAME.search(text, position):
        position = named.end()
        if not _introduces_value(named):
            continue
        if quoted := _QUOTED.match(text, position):
            start, position = quoted.span("value")
            value = _quoted_value(named, quoted)
        elif _is_flag(named) or not _EXPRESSION.match(text, position):
            unquoted = _UNQUOTED.match(text, position)
            assert unquoted, "it matches the empty string"
            start, position = unquoted.span("value")
            value = _unquoted_value(named, unquoted)
        else:
            continue
        if value is not None and is_secret(named["name"], value):
            yield Span(start, start + len(value))


def _is_flag(named: re.Match[str]) -> bool:
    """Whether the name starts with a dash that is no hyphen, as it is in `a {length}-token sequence`."""
    before = named.string[named.start() - 1 : named.start()]
    return named["name"].startswith("-") and before not in ("}", ")", "]")


def _introduces_value(named: re.Match[str]) -> bool:
    """Whether the name could be a secret's, and what follows it is its value."""
    name = named["name"]
    if named["space"] or named["listed"]:
        # As in `--token VALUE`, `["--token", "VALUE"]` and `os.getenv("API_KEY", "VALUE")`.
        takes_value = _is_flag(named) or (named["listed"] and name.isupper())
        if not takes_value or is_switch(name):
            return False
    return may_name_a_key(name) or secrecy_of(name) is not Secrecy.NONE


def _quoted_value(named: re.Match[str], quoted: re.Match[str]) -> str | None:
    """What stands between the quotes, if it is the name's value."""
    value = quoted["value"]
    if value.startswith((" ", ")", ",")):
        return None  # As in `input("Password: ")`, where the quote ends a string.
    if named["listed"] and _VARIABLE_NAME.fullmatch(value):
        return None  # As in `["HF_TOKEN", "HF_HOME"]`.
    return value


def _unquoted_value(named: re.Match[str], unquoted: re.Match[str]) -> str | None:
    """The word after the name, unless it is a variable or the next word of a sentence."""
    if is_stand_in(unquoted["value"]):
        return None
    value = unquoted["value"].rstrip(")]}.:")
    if value.lower() == named["name"].lower():
        return None
    if named["equals"] or _is_flag(named) or unquoted["scheme"] or not _PLAIN_WORD.fullmatch(value):
        return value
    # A plain word counts only in a line of YAML, as programs print their settings.
    is_setting = named["colon"] and _END_OF_LINE.match(unquoted.string, unquoted.start("value") + len(value))
    return value if is_setting and secrecy_of(named["name"]) is Secrecy.CERTAIN else None
