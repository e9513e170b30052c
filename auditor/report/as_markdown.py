"""For a step summary or a pull request comment."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loadaudit.auditor.report import data_phrases, phrases, questions
from loadaudit.auditor.report.escaping import counted, plain, plain_lines
from loadaudit.auditor.report.model import Finding, Loader, Report

# A pull request comment holds 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_ROWS, _MAX_LOADERS, _MAX_FAULTS = 50, 8, 3


def render(report: Report) -> str:
    head = [f"## loadaudit: {phrases.headline(report)}", _text(phrases.scope(report))]
    head += [_block(report.failure[:4000])] if report.failure else []
    for fault in report.own_faults[:_MAX_FAULTS]:
        head += [f"**Internal error.** {_text(phrases.own_fault(fault)[:500])}", _block(fault.traceback[-2000:])]
    head += _section("Changes", phrases.changes(report))
    groups = questions.grouped(report)
    head += [part for loaders, answers in groups[:_MAX_LOADERS] for part in _questions(loaders, answers)]
    alike = [id(loader) for loaders, _ in groups for loader in loaders[1:]]
    unlike = [loader for loader in report.loaders if id(loader) not in alike]
    head += [part for loader in unlike[:_MAX_LOADERS] for part in _loader(loader)]
    if left_out := len(unlike[_MAX_LOADERS:]):
        head.append(f"{counted(left_out, 'more loader')} did not fit. The HTML report has all.")
    tail = [*_section("Not checked", phrases.skipped(report))]
    tail += map(_text, report.messages[:_MAX_ROWS])
    room = _MAX_CHARACTERS - sum(map(len, head + tail))
    findings = []
    for index, finding in enumerate(sorted(report.findings, key=lambda each: not each.failing)):
        findings.append(_finding(finding))
        room -= len(findings[-1]) + 2
        if room < 0:
            findings[-1] = (
                f"{counted(len(report.findings) - index, 'more finding')} did not fit. The HTML report has all."
            )
            break
    return "\n\n".join(part for part in (*head, *findings, *tail) if part) + "\n"


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, max(map(len, re.findall("`+", text)), default=0) + 1)


def _code(text: str) -> str:
    return f"{_fence(text, 1)} {plain(text)} {_fence(text, 1)}" if "`" in text else f"`{plain(text) or ' '}`"


def _block(text: str, language: str = "text") -> str:
    return f"{_fence(text, 3)}{language}\n{plain_lines(text)}\n{_fence(text, 3)}"


def _text(text: str) -> str:
    """Keeps `code` spans. Any word that could be markup, a link or a mention becomes one too."""
    harmless = re.compile(r"(?!www\.|[-+]$|\d+[.)]$)[^\W_]*(?:[-+,.;:()%/'][^\W_]*)*")
    parts = re.findall(r"`[^`]+`|(?:(?!`[^`]+`)\S)+|\s+", plain(text))
    rendered: list[str] = []
    for part in parts:
        is_span = len(part) > 2 and part[0] == part[-1] == "`" and "`" not in part[1:-1]
        safe = part.isspace() or (harmless.fullmatch(part) and "://" not in part)
        piece = " " if part.isspace() else part if is_span or safe else _code(part)
        rendered.append(" " + piece if rendered and rendered[-1].endswith("`") and piece.startswith("`") else piece)
    return "".join(rendered).strip()


def _section(title: str, rows: list[tuple[str, str]]) -> Iterator[str]:
    if rows:
        yield f"### {title}"
        more = [f"- and {len(rows) - _MAX_ROWS} more"] if len(rows) > _MAX_ROWS else []
        yield "\n".join([*(f"- {_text(label)}: {_text(text[:300])}" for label, text in rows[:_MAX_ROWS]), *more])


def _questions(loaders: list[Loader], answers: list[questions.Answered]) -> Iterator[str]:
    yield f"{_code(loaders[0].name)} {_text(phrases.group_heading(loaders))}"
    rows = []
    for each in answers:
        detail = _text(" ".join([each.detail[:300], *each.codes]))
        rows.append(f"- {each.question}: **{each.answer}** {detail}".rstrip())
    yield "\n".join(rows)


def _loader(loader: Loader) -> Iterator[str]:
    yield f"### {_code(loader.name)} {_text(phrases.loader_facts(loader))}"
    yield f"**{_text(phrases.timing_label(loader))}**: {phrases.timing_summary(loader)}"
    timed = [rank for rank in loader.ranks[:_MAX_ROWS] if rank.wait_ms is not None]
    rows = [
        phrases.wait_summary(loader),
        _text(loader.timing.caveat),
        *(phrases.rank_summary(loader, e) for e in timed),
    ]
    rows += [_text(f"samples: {phrases.account_summary(loader.account)}")] if loader.account else []
    rows += [_text(f"sources: {data_phrases.sources_summary(loader.sources)}")] if loader.sources else []
    rows += [_text(data_phrases.field_summary(field)[:300]) for field in loader.fields[:4]]
    rows += [_text(f"{each.share:.0%} {each.kind} {phrases.stage_summary(each)}") for each in loader.stages[:5]]
    rows += map(_text, [phrases.tuning_summary(loader.tuning), *loader.tuning.changes] if loader.tuning else [])
    rows += [
        f"{h.share:.0%} {_text(h.kind)} {_code(h.place)} {_code(phrases.hot_line_detail(h))}"
        for h in loader.hot_lines[:5]
    ]
    rows += [f"Next step: {_text(loader.next_step)}"] if loader.next_step else []
    yield "\n".join(f"- {row}" for row in rows if row)


def _finding(finding: Finding) -> str:
    verdict = "" if finding.verdict == "static" else f", {finding.verdict}"
    parts = [f"#### {_text(finding.code)} {_code(finding.place)} ({finding.severity}{verdict})", _text(finding.message)]
    parts += [_block(finding.source.strip(), "python")] if finding.source.strip() else []
    details = [*finding.evidence, *(f"{each.place}: {each.message}" for each in finding.related)]
    parts += [_block("\n".join(details)[:4000])] if details else []
    return "\n\n".join([*parts, *([f"Fix: {_text(finding.remedy)}"] if finding.remedy else [])])
