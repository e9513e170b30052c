"""The sentences that several formats share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from loadaudit.auditor.report import data_phrases, questions
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import (
    SEVERITIES,
    Account,
    Finding,
    HotLine,
    Loader,
    OwnError,
    Rank,
    ReaderAccount,
    Report,
    Scan,
    StageShare,
    TimingChange,
    Trial,
    Tuning,
)

_NO_CHECKS = ("lint", "loader", "other-loaders", "other-ranks")
_ROLES = {"training": "training", "evaluation": "evaluation", "other": "no step or model seen"}


def milliseconds(value: float) -> str:
    if value >= 1000:
        return f"{value / 1000:.1f} s"
    return f"{value:.0f} ms" if value >= 100 else f"{value:.1f} ms" if value >= 1 else f"{value:.2f} ms"


def headline(report: Report) -> str:
    if report.failure:
        return "The run did not finish"
    for tuning in (each.tuning for each in report.loaders if each.tuning and report.command == "tune"):
        return f"Found settings that are {tuning.speedup:.2f}x faster" if tuning.settings else "No change to offer"
    standing = Counter(finding.severity for finding in report.findings if finding.stands)
    counts = ", ".join(counted(standing[severity], severity) for severity in SEVERITIES if standing[severity])
    if report.data_has_changed:
        return "The model is fed something else" + (f"; found {counts}" if counts else "")
    if counts:
        return f"Found {counts}"
    if not (report.files_checked or report.loaders or report.checks):
        return "Nothing was checked"
    partly = " in what was checked" if report.not_checked or report.own_faults else ""
    what = "faults measured" if report.command == "verify" else "findings"
    return f"No {'new ' if report.baselined else ''}{what}{partly}"


def scope(report: Report) -> str:
    if report.command == "tune":
        return counted(sum(len(each.tuning.trials) for each in report.loaders if each.tuning), "trial")
    parts = [
        (report.files_checked, f"{counted(report.files_checked, 'file')} linted"),
        (len(report.checks), f"{counted(len(report.checks), 'runtime check')} run"),
        (undecided := sum(each not in _NO_CHECKS for each in report.undecided), f"{undecided} could not decide"),
        (unconfirmed := sum(not finding.stands for finding in report.findings), f"{unconfirmed} not confirmed"),
        (len(report.own_faults), f"{counted(len(report.own_faults), 'fault')} of loadaudit's own"),
        (report.suppressed, f"{report.suppressed} suppressed"),
        (len(report.baselined), f"{len(report.baselined)} in the baseline"),
    ]
    return ", ".join(text for count, text in parts if count)


def summary(report: Report) -> str:
    return headline(report) + (f" ({scope(report)})." if scope(report) else ".")


def loader_facts(loader: Loader) -> str:
    parts = [] if loader.name.endswith(loader.kind) else [loader.kind]
    if loader.workers is not None:
        parts.append(counted(loader.workers, "worker"))
    if loader.world_size > 1:
        parts.append(f"{len(loader.ranks)} of {loader.world_size} ranks")
    parts += [] if loader.scan else [counted(loader.batches_delivered or loader.batches, "batch")]
    role = _ROLES.get(loader.role, "" if loader.training else "no training seen")
    return ", ".join(filter(None, [role, *parts]))


def role_of(loader: Loader) -> str:
    return "Training" if loader.training else "Evaluation" if loader.role == "evaluation" else "Another loader"


def group_heading(loaders: Sequence[Loader]) -> str:
    """What follows the first loader's name above its questions."""
    alike = f"; and {counted(len(loaders) - 1, 'more loader')} with the same answers" if loaders[1:] else ""
    return loader_facts(loaders[0]) + alike


def question_lines(report: Report) -> list[tuple[Loader, list[str]]]:
    """For formats that have one text field: a heading, and a line for each question."""
    found = []
    for loaders, answers in questions.grouped(report):
        found.append((loaders[0], [f"{loaders[0].name}: {group_heading(loaders)}", *(each.line for each in answers)]))
    return found


def own_fault(fault: OwnError) -> str:
    return f"loadaudit itself failed ({fault.part}), which is not your code's fault. Please report it: {fault.error}"


def timing_label(loader: Loader) -> str:
    return "SCAN" if loader.scan else (loader.timing.verdict or "timing").replace("not-", "not ").upper()


def timing_summary(loader: Loader) -> str:
    timing = loader.timing
    if loader.scan:
        return scan_summary(loader.scan)
    if timing.log_ms is None:
        text = "too few batches to time"
    elif timing.speedup is None or timing.replay_ms is None:
        samples = f", {timing.samples_per_s:,.0f} samples/s" if timing.samples_per_s else ""
        text = f"{milliseconds(timing.log_ms)}/batch, {timing.batches_per_s or 0:,.1f} batches/s{samples}"
    else:
        interval = " ({:.2f}-{:.2f})".format(*timing.speedup_interval) if timing.speedup_interval else ""
        text = f"real {milliseconds(timing.log_ms)}/step, replayed {milliseconds(timing.replay_ms)}: "
        text += f"at most {timing.speedup:.2f}x faster{interval}"
    return text + (f"; first batch {milliseconds(timing.first_batch_ms)}" if timing.first_batch_ms is not None else "")


def wait_summary(loader: Loader) -> str:
    wait, start = loader.timing.wait_ms, loader.timing.epoch_start_ms
    if wait is None:
        return ""
    figures = ", ".join(f"{name} {milliseconds(value)}" for name, value in vars(wait).items())
    return f"wait per batch: {figures}" + (f"; each epoch start {milliseconds(start)}" if start else "")


def brief(place: str) -> str:
    """A place in an installed package, from the package's own folder on."""
    return place.rpartition("-packages/")[2]


def hot_line_detail(hot: HotLine) -> str:
    return hot.function + (f" > {hot.beneath}" if hot.beneath else "")


def rank_summary(loader: Loader, rank: Rank) -> str:
    wait = f", waits {milliseconds(rank.wait_ms)} for each" if rank.wait_ms is not None else ""
    return f"rank {rank.rank}: {counted(rank.batches, 'batch')}{wait}" + (
        ", the straggler" if loader.straggler == rank.rank else ""
    )


def account_summary(account: Account) -> str:
    figures = {name: getattr(account, name) for name in ("expected", "delivered", "distinct", "repeated", "missing")}
    known = ", ".join(f"{count:,} {name}" for name, count in figures.items() if count is not None)
    if account.natural:
        known += f", {account.natural:,} equal in the data or by design"
    extent = "an epoch" if account.whole_epoch else "the start of an epoch"
    if account.first_pass:
        extent = "the first pass of an endless stream"
    return f"{known} (in {extent}, by {account.method}{', estimated from a sample' if account.sampled else ''})"


def reader_name(reader: ReaderAccount, account: Account) -> str:
    names = [f"rank {reader.rank}"] if any(each.worker is None for each in account.readers) else []
    return ", ".join(names + ([] if reader.worker is None else [f"worker {reader.worker}"]))


def reader_summary(reader: ReaderAccount, account: Account) -> str:
    batches = "" if reader.batches is None else f" in {counted(reader.batches, 'batch')}"
    distinct = "" if reader.distinct is None else f", {reader.distinct:,} distinct"
    return f"{reader_name(reader, account)}: {counted(reader.samples, 'sample')}{batches}{distinct}"


def stage_summary(stage: StageShare) -> str:
    place = f"  {stage.place}" if stage.path else ""
    return f"{milliseconds(stage.ms_per_sample):>8}  {stage.name}{place}"


def scan_summary(scan: Scan) -> str:
    of_all = f" of {scan.size:,}" if scan.size and scan.size != scan.read else ""
    bad = sum(cause.count for cause in scan.causes)
    return f"{scan.read:,}{of_all} samples read, " + (f"with {counted(bad, 'fault')}" if bad else "all sound")


def settings_summary(settings: Mapping[str, int | bool]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items()) or "the present settings"


def tuning_summary(tuning: Tuning) -> str:
    if tuning.speedup is None or tuning.speedup_interval is None:
        return tuning.conclusion
    low, high = tuning.speedup_interval
    return f"{tuning.speedup:.2f}x faster ({low:.2f}-{high:.2f}) over whole epochs: {tuning.conclusion}"


def trial_summary(trial: Trial) -> str:
    epoch = f", {milliseconds(trial.epoch_s * 1000)} an epoch" if trial.epoch_s else ""
    return settings_summary(trial.settings) + epoch + (f": {trial.rejected}" if trial.rejected else "")


def timing_change(change: TimingChange) -> str:
    percent = (change.new_ms / change.old_ms - 1) * 100 if change.old_ms else 0
    meaning = "within the interval" if change.verdict == "unchanged" else change.verdict
    return (
        f"{change.loader}: {milliseconds(change.old_ms)} to {milliseconds(change.new_ms)} a step "
        f"({percent:+.0f}%), {meaning}"
    )


def changes(report: Report) -> list[tuple[str, str]]:
    """A label and a line for each difference from the compared report and from the baseline."""
    rows: list[tuple[str, str]] = []
    if compared := report.comparison:
        groups = (("new", compared.new), ("fixed", compared.mended), ("not rechecked", compared.unjudged))
        rows += map(data_phrases.data_change, compared.data)
        rows += [(label, f"{each.code} {each.place} {each.message}") for label, group in groups for each in group]
        rows += [("timing", timing_change(change)) for change in compared.timing]
        rows = rows or [("compared", "nothing is new or fixed")]
    return rows + [
        ("stale", f"{each.code} {each.place} is in the baseline, but no longer found") for each in report.stale
    ]


def skipped(report: Report) -> list[tuple[str, str]]:
    """The checks that did not run, or only in part, grouped by reason."""
    by_reason: dict[tuple[bool, str], list[str]] = {}
    for each in report.not_checked:
        by_reason.setdefault((each.check in report.checks, each.reason), []).append(each.check)
    ordered = sorted(by_reason.items(), key=lambda pair: pair[0][0])
    return [("part of " * in_part + ", ".join(checks), reason) for (in_part, reason), checks in ordered]


def full_text(finding: Finding) -> list[str]:
    """Everything about a finding but its place, for formats that have one text field."""
    lines = [f"cell {finding.cell}, line {finding.line}: {finding.message}" if finding.cell else finding.message]
    lines += [f"verdict: {finding.verdict}"] if finding.verdict != "static" else []
    lines += [*finding.evidence, *(f"{each.place}: {each.message}" for each in finding.related)]
    return lines + ([f"fix: {finding.remedy}"] if finding.remedy else [])


def level(finding: Finding) -> str:
    """The severity for a CI system: a finding that `verify` could not confirm is only a note there."""
    return finding.severity if finding.stands else "note"


def file_span(finding: Finding) -> tuple[int, int, int, int]:
    """Start and end in the file itself. A notebook's cell has no line there."""
    if finding.cell:
        return 1, 1, 1, 2
    line, column = max(finding.line, 1), max(finding.column, 1)
    return line, column, finding.end_line or line, finding.end_column or max(len(finding.source), column) + 1
