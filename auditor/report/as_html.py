"""One self-contained page. It has no script, and its content security policy lets it load nothing."""

from __future__ import annotations

import os
from collections import Counter

import jinja2

from loadaudit.auditor.report import charts, phrases, questions
from loadaudit.auditor.report.escaping import plain_lines
from loadaudit.auditor.report.model import VERDICTS, Report


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.dirname(__file__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain_lines(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    counts = Counter(finding.verdict for finding in report.findings)
    verdicts = [(verdict, counts[verdict]) for verdict in VERDICTS if counts[verdict]]
    page = environment.get_template("page.html")
    return page.render(report=report, verdicts=verdicts, phrases=phrases, questions=questions, charts=charts) + "\n"
