"""One self-contained page. It has no script, and its content security policy lets it load nothing."""

from __future__ import annotations

import base64
import os
from collections import Counter

import jinja2

from loadaudit.auditor.report import charts, data_phrases, data_tables, phrases, questions
from loadaudit.auditor.report.escaping import plain_lines
from loadaudit.auditor.report.model import SEVERITIES, VERDICTS, Report


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), "page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain_lines(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.globals.update(
        phrases=phrases, data_phrases=data_phrases, questions=questions, charts=charts, data_tables=data_tables
    )
    counts = Counter(finding.verdict for finding in report.findings)
    verdicts = [(verdict, counts[verdict]) for verdict in VERDICTS if counts[verdict]]
    findings = sorted(report.findings, key=lambda each: (not each.stands, SEVERITIES.index(each.severity)))
    timed = [each for each in report.loaders if each.timing.log_ms or each.scan or each.tuning or each.training]
    page = environment.get_template("page.html")
    return (
        page.render(
            report=report, findings=findings, verdicts=verdicts, tables=data_tables.tables_for(report), timed=timed
        )
        + "\n"
    )
