"""Decide whether a flag or a variable holds a secret, from its name and the look of its value.

In training code, a token is usually a piece of text and a key is usually a column. So the last word of a name says what
it holds, and the word before it says which kind: `hf_token` and `api_key`, against `eos_token` and `image_key`.
"""

from __future__ import annotations

import enum
import itertools
import re


class Secrecy(enum.Enum):
    """What a name says about its value."""

    NONE = enum.auto()
    POSSIBLE = enum.auto()
    """As `token` and `credentials`, which as often hold a word, a number or a path."""
    CERTAIN = enum.auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Endings, since some names run their words together, as PGPASSWORD does.
_CERTAIN_ENDINGS = (
    *("password", "passwd", "passphrase", "sshpass", "secret", "authorization"),
    *("apikey", "accesskey", "secretkey", "apitoken", "authtoken", "accesstoken"),
)
# As variables, these are as often a piece of text or a round of training.
_CERTAIN_FLAGS = _words("--token --pass --pw")
_POSSIBLE_WORDS = _words("auth cookie credential credentials creds")
_SERVICES = _words(
    "anthropic aws azure comet databricks db gh github gitlab hf hub huggingface kaggle minio mlflow mongo mysql "
    "neptune openai pg postgres redis s3 slack smtp vault wandb"
)
# For each word that names a secret only in some company, the words before it that make it certain.
_QUALIFIERS = {
    "token": _SERVICES | _words("access api auth bearer bot id job oauth private refresh sas secret security session"),
    "key": _words("access account api auth encryption license secret signing subscription")
    | _words("anthropic comet kaggle openai wandb"),
    "pass": _SERVICES | _words("admin auth ftp proxy root user"),
    "pat": _SERVICES,
    "pw": _SERVICES,
}
_VOCABULARY = _words(
    "audio blank bos class cls decoder end eod eoi eos eot first image img instance last mask max min new next pad "
    "padding per placeholder prefix sep special start stop suffix unk video vision initializer"
)
_ABOUT_A_SECRET = _words(
    "arn backend command dir endpoint env file header method mode name path store type uri url var"
)
# A name that opens with one of these is a switch, so the word after it is not its value.
_SWITCHES = _words("add ask disable enable has is no prompt require skip use with without")

_WORD = re.compile(r"[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z]+[0-9]*")
_STAND_IN = re.compile(
    r"true|false|none|null|yes|no|on|off|str|\*+|\.\.\.|\?\?\?"
    r"|\$?\{\{?[\w.:,\[\]'\" ]*\}?\}|\$(?-i:[A-Z_]+)|%s|%\(\w+\)s|<[^<>]*>|\[[a-z_]*\]",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:~|\.\.?)?/[\w./-]*|[\w./-]*\.(?:json|ya?ml|toml|txt|pem|key|ini|py)")
_NUMBER = re.compile(r"[\d.e+-]+")

# No service issues a shorter token, and most pieces of text are shorter.
_SHORTEST_TOKEN = 8
# A shorter mix of letters and digits may well be a name, such as `resnet50v2`.
_SHORTEST_RANDOM = 16


def secrecy_of(name: str) -> Secrecy:
    """How surely a flag, a variable or a field of this name holds a secret."""
    if name in _CERTAIN_FLAGS:
        return Secrecy.CERTAIN
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return Secrecy.NONE
    pairs = list(itertools.pairwise(["", *(word.rstrip("0123456789") for word in words)]))
    before, last = pairs[-1]
    if _is_certain(before, last):
        return Secrecy.CERTAIN
    # Variables often end in their purpose, as HF_TOKEN_WRITE and DB_PASSWORD_STAGING do.
    if name.isupper() and last not in _ABOUT_A_SECRET and any(_is_certain(*pair) for pair in pairs):
        return Secrecy.POSSIBLE
    if last == "pwd":
        return Secrecy.POSSIBLE if name == "PWD" else Secrecy.CERTAIN
    if last == "token" and before not in _VOCABULARY:
        return Secrecy.POSSIBLE
    if last in _POSSIBLE_WORDS or (before, last) == ("private", "key"):
        return Secrecy.POSSIBLE
    return Secrecy.NONE


def _is_certain(before: str, word: str) -> bool:
    return word.endswith(_CERTAIN_ENDINGS) or before in _QUALIFIERS.get(word, ())


def may_name_a_key(name: str) -> bool:
    """Services without number call their variable SOMETHING_KEY, and a bare `--key` is often such a one."""
    return name.endswith("_KEY") or name == "--key"


def is_switch(name: str) -> bool:
    """Whether a flag takes no value, as `--no-password` and `--use-auth-token`."""
    first = _WORD.search(name)
    return first is not None and first[0].lower() in _SWITCHES


def is_secret(name: str, value: str) -> bool:
    """Whether this value, given under this name, must be masked."""
    secrecy = secrecy_of(name)
    if secrecy is Secrecy.NONE:
        return may_name_a_key(name) and looks_random(value)
    if is_stand_in(value):
        return False
    if name in _CERTAIN_FLAGS:
        return not _NUMBER.fullmatch(value)
    if secrecy is Secrecy.CERTAIN:
        return not (name.lower() == "pwd" and _PATH.fullmatch(value))
    return len(value) >= _SHORTEST_TOKEN and not _PATH.fullmatch(value) and not _NUMBER.fullmatch(value)


def is_stand_in(value: str) -> bool:
    """Whether a value is empty, a switch's setting, a template's blank, or masked already."""
    return not value.strip() or _STAND_IN.fullmatch(value) is not None


def looks_random(value: str) -> bool:
    """Whether a value has a long run of letters and digits, as generated keys do and names do not."""
    runs = re.findall(r"[A-Za-z0-9+]+", value)
    return any(len(run) >= _SHORTEST_RANDOM and not run.isalpha() and not run.isdigit() for run in runs)
