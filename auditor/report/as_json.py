from __future__ import annotations

import base64
import dataclasses
import json
import re

from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.questions import answers_for

_NUMBER_LIST = re.compile(r"\[\n[\s\d.,e+-]+\]")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def dumps(data: object) -> str:
    text = _NUMBER_LIST.sub(
        lambda match: "[" + " ".join(match[0][1:-1].split()) + "]", json.dumps(data, indent=2, default=_base64)
    )
    # A CI runner reads `##[` anywhere in a printed line as a command. A JSON reader sees no difference.
    return re.sub(r"#(?=#(vso)?\[)", r"\\u0023", text) + "\n"


def render(report: Report) -> str:
    """The questions are worked out from the outcomes, so reading a report ignores them."""
    asked = [{"loader": loader.name, **vars(each)} for loader in report.loaders for each in answers_for(loader)]
    return dumps({"schema_version": report.schema_version, "questions": asked, **dataclasses.asdict(report)})
