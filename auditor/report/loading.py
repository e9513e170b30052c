"""Read a saved JSON report, checking every field against the model."""

from __future__ import annotations

import json
import math
from typing import Any

import msgspec

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import SCHEMA_VERSION, Report


def load_report(path: str) -> Report:
    try:
        with open(path, "rb") as file:
            # msgspec's own parser refuses the lone surrogates of a file name that is not UTF-8.
            data = json.loads(file.read(), parse_float=_finite, parse_constant=_finite)
        _check_version(data, path)
        report = msgspec.convert(data, Report)
        if not all(each.fingerprint for each in (*report.findings, *report.baselined)):
            raise ValueError("a finding has no fingerprint")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is damaged, or not a loadaudit JSON report: {error}") from error
    return report


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is no finite number")
    return number


def _check_version(data: Any, path: str) -> None:
    version = data.get("schema_version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("it has no schema_version")
    if version > SCHEMA_VERSION:
        raise Refusal(
            f"{path} has schema_version {version}, and this loadaudit reads up to {SCHEMA_VERSION}: upgrade it"
        )
    if "findings" not in data:
        raise ValueError("it has no findings list")
