"""Read a saved JSON report, checking every field against the model."""

from __future__ import annotations

import dataclasses
import json
import math
import types
import typing
from functools import cache
from typing import Any

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import SCHEMA_VERSION, SEVERITIES, VERDICTS, Finding, Report


class _Damaged(Exception):
    pass


def load_report(path: str) -> Report:
    try:
        with open(path, "rb") as file:
            data = json.loads(file.read())
        version = data.get("schema_version") if isinstance(data, dict) else None
        if type(version) is not int or version < 1:
            raise _Damaged("it has no schema_version")
        if version > SCHEMA_VERSION:
            raise Refusal(
                f"{path} has schema_version {version}, and this loadaudit reads up to {SCHEMA_VERSION}: upgrade it"
            )
        if "findings" not in data:
            raise _Damaged("it has no findings list")
        report: Report = _convert(Report, data, "report")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError, _Damaged) as error:
        raise Refusal(f"{path} is damaged, or not a loadaudit JSON report: {error}") from error
    return report


_hints = cache(typing.get_type_hints)


def _convert(kind: Any, value: Any, where: str) -> Any:
    if isinstance(kind, types.UnionType):
        return None if value is None else _convert(typing.get_args(kind)[0], value, where)
    if typing.get_origin(kind) is list and isinstance(value, list):
        if where.endswith("_interval") and len(value) != 2:
            raise _Damaged(f"{where} does not have two ends")
        return [_convert(typing.get_args(kind)[0], item, f"{where}[{index}]") for index, item in enumerate(value)]
    if (
        typing.get_origin(kind) is dict
        and isinstance(value, dict)
        and all(type(e) in (int, bool) for e in value.values())
    ):
        return value
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    if type(value) is kind is not float or (kind is float and type(value) in (int, float) and math.isfinite(value)):
        return value
    raise _Damaged(f"{where} has the wrong type")


def _record(kind: Any, value: dict[str, Any], where: str) -> Any:
    for field in dataclasses.fields(kind):
        required = field.default is field.default_factory is dataclasses.MISSING or field.name == "fingerprint"
        if required and field.name not in value:
            raise _Damaged(f"{where} has no {field.name}")
    record = kind(
        **{name: _convert(hint, value[name], f"{where}.{name}") for name, hint in _hints(kind).items() if name in value}
    )
    if isinstance(record, Finding) and (record.severity not in SEVERITIES or record.verdict not in VERDICTS):
        raise _Damaged(f"{where} has an unknown severity or verdict")
    return record
