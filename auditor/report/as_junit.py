"""JUnit XML: a test case for each question, each finding, each check that was skipped, and the run itself."""

from __future__ import annotations

from collections import Counter
from xml.etree import ElementTree

from loadaudit.auditor.report import phrases, questions
from loadaudit.auditor.report.escaping import plain, plain_lines
from loadaudit.auditor.report.model import Report


def render(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="loadaudit")
    names: Counter[str] = Counter()

    def add(group: str, name: str, outcome: str, message: str, body: list[str], **attributes: str) -> None:
        names[name] += 1  # GitLab drops a repeated name.
        unique = plain(name) + (f" ({names[name]})" if names[name] > 1 else "")
        case = ElementTree.SubElement(suite, "testcase", attributes, classname=f"loadaudit.{group}", name=unique)
        detail = ElementTree.SubElement(case, outcome, {} if outcome == "system-out" else {"message": plain(message)})
        detail.text = plain_lines("\n".join(body))

    for fault in report.own_faults:
        add("internal", fault.part, "skipped", phrases.own_fault(fault), [fault.traceback])
    for loaders, answers in questions.grouped(report):
        for answered in answers:
            # The finding behind a NO is the case that fails.
            outcome = "skipped" if answered.answer == questions.UNKNOWN else "system-out"
            name = f"{loaders[0].name} {answered.question}"
            add("questions", name, outcome, answered.detail, [answered.line, phrases.group_heading(loaders)])
    for finding in report.findings:
        body = [finding.place, finding.source.strip(), *phrases.full_text(finding)]
        outcome = "failure" if finding.failing else "system-out"
        add("findings", f"{finding.code} {finding.place}", outcome, finding.message, body, file=plain(finding.path))
    for each in report.not_checked:
        add("not-checked", each.check, "skipped", each.reason, [each.reason])
    summary = [phrases.headline(report), phrases.scope(report)]
    summary += [f"{loader.name}: {phrases.timing_summary(loader)}" for loader in report.loaders]
    summary += [f"{label}: {text}" for label, text in phrases.changes(report)]
    fails_alone = not report.passed and not any(finding.failing for finding in report.findings)
    outcome = "error" if report.failure else "failure" if fails_alone else "system-out"
    add("run", report.command, outcome, summary[0], [*summary, report.failure or ""])
    for total, tag in (("tests", "."), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
