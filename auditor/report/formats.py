"""The output formats. Each `as_<name>` module has a `render(report) -> str`, and is imported only when chosen."""

from __future__ import annotations

import importlib

from loadaudit.auditor.report.model import Report

FORMATS = ("text", "json", "sarif", "github", "gitlab", "junit", "markdown", "html")


def render(report: Report, format_name: str) -> str:
    text: str = importlib.import_module(f"{__package__}.as_{format_name}").render(report)
    return text
