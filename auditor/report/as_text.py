"""For a terminal. The colours are dropped when the output is not one."""

from __future__ import annotations

from collections.abc import Iterator

from click import style

from loadaudit.auditor.report import data_phrases, phrases, questions
from loadaudit.auditor.report.escaping import plain, plain_lines
from loadaudit.auditor.report.model import SEVERITIES, Finding, Loader, OwnError, Report, Tuning

_MOST_RELATED = 8
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan", "input-bound": "yellow", "not-input-bound": "green"}
_ANSWER_COLOURS = {questions.YES: "green", questions.NO: "red", questions.NOTE: "cyan", questions.UNKNOWN: "yellow"}
_LABEL_WIDTH = 16
_SHOWN_READERS, _SHOWN_STAGES, _SHOWN_TRACEBACK, _SHOWN_FIELDS = 12, 10, 12, 4


def render(report: Report) -> str:
    blocks = [list(_own_fault(fault)) for fault in {each.error: each for each in report.own_faults}.values()]
    groups = questions.grouped(report)
    blocks += [list(_questions(loaders, answers)) for loaders, answers in groups]
    alike = [id(loader) for loaders, _ in groups for loader in loaders[1:]]
    for loader in report.loaders:
        if id(loader) not in alike:
            is_named = len(groups) == 1 and groups[0][0][0] is loader and loader is report.loaders[0]
            blocks.append(list(_loader(loader))[is_named:])
    # The timing verdict and the next step already say all that a data-bound note would.
    standing = [each for each in report.findings if each.stands and (each.failing or each.name != "data-bound")]
    if report.loaders:
        standing.sort(key=lambda each: SEVERITIES.index(each.severity))
    blocks += [list(_finding(finding)) for finding in standing]
    unconfirmed = [finding for finding in report.findings if not finding.stands]
    blocks.append(
        [_row(each.verdict.replace("-", " "), f"{each.code} {each.place}  {each.message}") for each in unconfirmed]
    )
    blocks.append([_row(label, text) for label, text in phrases.changes(report)])
    if report.output:
        blocks.append(["The run's last output:", *(f"  | {line}" for line in plain_lines(report.output).split("\n"))])
    if report.failure:
        blocks.append([style("error: ", fg="red", bold=True) + plain_lines(report.failure)])
    blocks.append([plain(f"Not checked: {checks} ({reason})") for checks, reason in phrases.skipped(report)])
    blocks += [list(_tuning(loader.tuning)) for loader in report.loaders if loader.tuning]
    blocks.append([_row("next step", loader.next_step) for loader in report.loaders[:1] if loader.next_step])
    blocks.append([*map(plain, report.messages), *_summary(report)])
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _row(label: str, text: str, colour: str | None = None) -> str:
    return style(plain(label).upper().ljust(_LABEL_WIDTH - 1), fg=colour, bold=True) + " " + plain(text)


def _own_fault(fault: OwnError) -> Iterator[str]:
    yield style("INTERNAL ERROR ", fg="magenta", bold=True) + plain(phrases.own_fault(fault))
    yield from (f"  | {line}" for line in plain_lines(fault.traceback).split("\n")[-_SHOWN_TRACEBACK:])


def _questions(loaders: list[Loader], answers: list[questions.Answered]) -> Iterator[str]:
    yield style(plain(loaders[0].name), bold=True) + "  " + plain(phrases.group_heading(loaders))
    for each in answers:
        answer = style(each.answer.ljust(5), fg=_ANSWER_COLOURS[each.answer], bold=True)
        yield f"  {each.question:<20} {answer} {plain(each.detail)}  {plain(' '.join(each.codes))}".rstrip()


def _loader(loader: Loader) -> Iterator[str]:
    yield style(plain(loader.name), bold=True) + "  " + plain(phrases.loader_facts(loader))
    if loader.timing.log_ms is not None or questions.is_timed(loader):
        colour = _COLOURS.get(loader.timing.verdict or "")
        yield _row(phrases.timing_label(loader), phrases.timing_summary(loader), colour)
    timed = [rank for rank in loader.ranks if rank.wait_ms is not None]
    ranks = [phrases.rank_summary(loader, rank) for rank in timed]
    yield from _details([phrases.wait_summary(loader), loader.timing.caveat, *ranks])
    for hot in loader.hot_lines[:5]:
        yield plain(
            f"{hot.share:>6.0%} {hot.kind}".ljust(_LABEL_WIDTH)
            + f"{phrases.brief(hot.place)}  {phrases.hot_line_detail(hot)}"
        )
    for number, stage in enumerate(loader.stages[:_SHOWN_STAGES] if loader.stages[1:] else ()):
        yield _row(
            "" if number else "each sample", f"{stage.share:>4.0%} {stage.kind:<4} {phrases.stage_summary(stage)}"
        )
    if account := loader.account:
        yield _row("samples", phrases.account_summary(account))
        readers = [phrases.reader_summary(each, account) for each in account.readers]
        more = f"and {len(readers) - _SHOWN_READERS} more readers" if readers[_SHOWN_READERS:] else ""
        if account.repeated or account.missing or len({each.batches for each in account.readers} - {None}) > 1:
            yield from _details([*readers[:_SHOWN_READERS], more, *account.examples])
    if loader.sources:
        yield _row("sources", data_phrases.sources_summary(loader.sources))
    telling = [
        field
        for field in loader.fields
        if data_phrases.figures_of(field) and (field.form, len(field.shape)) != ("mask", 1)
    ]
    for number, field in enumerate(telling[:_SHOWN_FIELDS]):
        yield _row("" if number else "fields", data_phrases.field_summary(field))


def _tuning(tuning: Tuning) -> Iterator[str]:
    for number, trial in enumerate(tuning.trials):
        gain = f"{trial.speedup:.2f}x" if trial.speedup else "-"
        yield _row("" if number else "trials", f"{gain:>6}  {phrases.trial_summary(trial)}")
    yield _row(
        "tuned" if tuning.settings else "unchanged",
        phrases.tuning_summary(tuning),
        "green" if tuning.settings else None,
    )
    yield from _details(tuning.changes)


def _details(lines: list[str]) -> Iterator[str]:
    return (" " * _LABEL_WIDTH + plain(line) for line in lines if line)


def _finding(finding: Finding) -> Iterator[str]:
    colour = _COLOURS[finding.severity]
    verdict = (
        ""
        if finding.verdict == "static"
        else style(finding.verdict.upper().replace("-", " "), fg=colour, bold=True) + " "
    )
    label = style(plain(f"{finding.code} {finding.severity}"), fg=colour, bold=True)
    yield f"{verdict}{style(plain(finding.place), bold=True)}: {label}: {plain(finding.message)}"
    if finding.source.strip():
        indent = len(finding.source) - len(finding.source.lstrip())
        yield f"{finding.line:>6} | {plain(finding.source[indent:])}"
        if finding.end_column and indent < finding.column <= len(finding.source):
            end = finding.end_column - 1 if finding.end_line == finding.line else None
            before, marked = finding.source[indent : finding.column - 1], finding.source[finding.column - 1 : end]
            yield "       | " + " " * len(plain(before)) + style("^" * max(len(plain(marked)), 1), fg=colour)
    for evidence in finding.evidence:
        first, *rest = plain_lines(evidence).split("\n")
        yield f"  measured: {first}"
        yield from (f"    | {line}" for line in rest)
    for related in finding.related[:_MOST_RELATED]:
        yield f"  see {plain(phrases.brief(related.place))}: {plain(related.message)}"
    if len(finding.related) > _MOST_RELATED:
        yield f"  and {len(finding.related) - _MOST_RELATED:,} more, which --format json lists"
    if finding.remedy:
        yield f"  fix: {plain(finding.remedy)}"


def _summary(report: Report) -> Iterator[str]:
    colour = "green" if questions.is_green(report) else "yellow"
    yield style(phrases.summary(report), fg=colour if report.passed else "red", bold=True)
    safe, unsafe = (
        sum(finding.fix == kind and finding.from_check for finding in report.findings) for kind in ("safe", "unsafe")
    )
    offers = [f"{safe} can be fixed with `check --fix`"] if safe else []
    offers += [f"{unsafe} {'more' if safe else 'can be fixed'} with `check --fix --unsafe-fixes`"] if unsafe else []
    if offers:
        yield ", ".join(offers) + "."
