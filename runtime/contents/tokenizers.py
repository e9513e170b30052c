"""The program's own tokenizer."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterable
from typing import Any

from ..inspection.description import as_integer
from ..inspection.reach import is_a

_CLASSES = (
    ("transformers.tokenization_utils_base", "PreTrainedTokenizerBase"),
    ("tiktoken.core", "Encoding"),
    ("sentencepiece", "SentencePieceProcessor"),
    ("tokenizers", "Tokenizer"),
)


def tokenizer_among(values: Iterable[Any]) -> Any:
    """One of a known library, or else any object that encodes and decodes."""
    by_class = {type(value): value for value in values}
    for module, name in _CLASSES:
        for value in by_class.values():
            if is_a(value, module, name):
                return value
    is_own = (cls for cls in by_class if "token" in cls.__name__.lower() and hasattr(cls, "decode"))
    return next((by_class[cls] for cls in is_own if hasattr(cls, "encode")), None)


def any_tokenizer() -> Any:
    """Data is often tokenized long before the loader is made, which then does not hold the tokenizer."""
    return tokenizer_among(gc.get_objects())


def end_token_of(tokenizer: Any) -> int | None:
    return as_integer(getattr(tokenizer, "eos_token_id", None) or getattr(tokenizer, "eot_token", None))


def decoded(tokenizer: Any, tokens: list[int]) -> str:
    """With the special tokens. Where it cannot decode them, their numbers."""
    options = {"skip_special_tokens": False} if is_a(tokenizer, "tokenizers", "Tokenizer") else {}
    with contextlib.suppress(Exception):
        return str(tokenizer.decode(tokens, **options))
    return " ".join(map(str, tokens))
