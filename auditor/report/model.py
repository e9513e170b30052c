"""The one model behind every format. docs/report-format.md describes its JSON."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from loadaudit import __version__
from loadaudit.auditor.report.contents import DataChange, Feed, Field, Preview, SourceShare

SCHEMA_VERSION = 1
SEVERITIES = ("error", "warning", "note")
VERDICTS = ("confirmed", "observed", "ran-clean", "untested", "not-reached", "static")
"""Strongest first."""
Interval = tuple[float, float]


@dataclass
class Related:
    path: str
    line: int
    message: str
    cell: int | None = None

    @property
    def place(self) -> str:
        return f"{self.path}:cell {self.cell}:{self.line}" if self.cell else f"{self.path}:{self.line}"


@dataclass
class Finding:
    code: str
    name: str
    severity: str
    path: str
    line: int
    column: int
    message: str
    fingerprint: str = ""
    end_line: int | None = None
    end_column: int | None = None
    cell: int | None = None
    source: str = ""
    remedy: str = ""
    fix: str | None = None
    related: list[Related] = field(default_factory=list)
    verdict: str = "static"
    check: str | None = None
    evidence: list[str] = field(default_factory=list)
    from_check: bool = False
    failing: bool = False
    also_known_as: list[str] = field(default_factory=list)
    """Where it stands for several places with one cause: the fingerprints of the cause and of each place."""

    def __post_init__(self) -> None:
        if self.severity not in SEVERITIES or self.verdict not in VERDICTS:
            raise ValueError("unknown severity or verdict")

    @property
    def place(self) -> str:
        return f"{Related(self.path, self.line, '', self.cell).place}:{self.column}"

    @property
    def fingerprints(self) -> set[str]:
        """Two reports hold the same finding if it has one of these in both."""
        return {self.fingerprint, *self.also_known_as}

    @property
    def measured(self) -> bool:
        return self.verdict in ("confirmed", "observed")

    @property
    def stands(self) -> bool:
        """`verify` fails only on what it measured. Merging its report does not excuse what `check` found."""
        return self.measured or self.from_check or self.verdict == "static"

    @property
    def order(self) -> tuple[int, str, int, int, int]:
        return 0 if self.measured else 1 if self.stands else 2, self.path, self.cell or 0, self.line, self.column


@dataclass
class Wait:
    mean: float
    p50: float
    p95: float
    max: float


@dataclass
class Timing:
    log_ms: float | None = None
    log_interval: Interval | None = None
    replay_ms: float | None = None
    speedup: float | None = None
    speedup_interval: Interval | None = None
    verdict: str | None = None
    first_batch_ms: float | None = None
    epoch_start_ms: float | None = None
    wait_ms: Wait | None = None
    batches_per_s: float | None = None
    samples_per_s: float | None = None
    caveat: str = ""
    """What else there is to know about these figures."""


@dataclass
class HotLine:
    path: str
    line: int
    share: float
    kind: str
    cpu_share: float = 0.0
    function: str = ""
    source: str = ""
    beneath: str = ""
    cell: int | None = None

    @property
    def place(self) -> str:
        return Related(self.path, self.line, "", self.cell).place


@dataclass
class StageShare:
    name: str
    ms_per_sample: float
    share: float
    kind: str
    path: str = ""
    line: int | None = None
    cell: int | None = None

    @property
    def place(self) -> str:
        return Related(self.path, self.line or 1, "", self.cell).place if self.path else ""


@dataclass
class BadSample:
    index: int
    file: str = ""


@dataclass
class Cause:
    kind: str
    what: str
    count: int
    samples: list[BadSample]


@dataclass
class Scan:
    read: int
    size: int | None
    causes: list[Cause] = field(default_factory=list)


@dataclass
class Trial:
    settings: dict[str, int | bool]
    speedup: float | None
    epoch_s: float | None = None
    rejected: str | None = None
    """Why it is not the one that is offered."""


@dataclass
class Tuning:
    settings: dict[str, int | bool] = field(default_factory=dict)
    """Only those that change."""
    speedup: float | None = None
    speedup_interval: Interval | None = None
    ceiling: float | None = None
    trials: list[Trial] = field(default_factory=list)
    conclusion: str = ""
    changes: list[str] = field(default_factory=list)
    """Where each setting is decided, and what to do there."""


@dataclass
class ReaderAccount:
    rank: int
    worker: int | None
    batches: int | None
    samples: int
    distinct: int | None


@dataclass
class Account:
    """Where the samples of one epoch went. A figure that could not be told is None."""

    method: str
    delivered: int
    expected: int | None = None
    distinct: int | None = None
    repeated: int | None = None
    missing: int | None = None
    whole_epoch: bool = True
    sampled: bool = False
    readers: list[ReaderAccount] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    cause: str = ""
    first_pass: bool = False
    """It is of a stream that has no end, up to where that starts again."""
    natural: int = 0
    """Rows that equal another in the data itself, or by design. They are not among `repeated`."""


@dataclass
class Restart:
    """What a command's own resume did to the interrupted epoch. A figure that could not be told is None."""

    step: int
    repeated: int | None
    missing: int | None


@dataclass
class Rank:
    rank: int
    batches: int
    wait_ms: float | None = None
    timing: Timing = field(default_factory=Timing)
    samples: list[str] = field(default_factory=list)
    """Digests of its first samples."""
    share: dict[str, Any] | None = None
    """Its part of the ledger, where other ranks run elsewhere. Only `ledger.sharing` reads it."""


@dataclass
class Usage:
    """One process over time."""

    process: str
    seconds: list[float]
    descriptors: list[int]
    memory_mb: list[float]


@dataclass
class Series:
    wait_ms: list[float] = field(default_factory=list)
    log_ms: list[float] = field(default_factory=list)
    replay_ms: list[float] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)


class Status(str, enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"
    NOT_APPLICABLE = "not-applicable"


@dataclass(frozen=True)
class Outcome:
    """Of one check on one loader."""

    outcome: Status
    detail: str = ""
    """What was found, why nothing could be decided, or how far the check went."""
    code: str = ""
    """Of the finding, and so is `severity`."""
    severity: str = ""


@dataclass
class Loader:
    name: str
    batches: int = 0
    """Those that were timed."""
    timing: Timing = field(default_factory=Timing)
    hot_lines: list[HotLine] = field(default_factory=list)
    kind: str = ""
    path: str = ""
    line: int = 1
    workers: int | None = None
    training: bool = True
    world_size: int = 1
    ranks: list[Rank] = field(default_factory=list)
    straggler: int | None = None
    next_step: str = ""
    series: Series = field(default_factory=Series)
    account: Account | None = None
    stages: list[StageShare] = field(default_factory=list)
    scan: Scan | None = None
    tuning: Tuning | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By the name of the check."""
    batches_delivered: int | None = None
    """All that one rank's loop received."""
    role: str = ""
    """`training`, `evaluation` or `other`. Empty in reports that are older than it."""
    restart: Restart | None = None
    cell: int | None = None
    fields: list[Field] = field(default_factory=list)
    sources: list[SourceShare] = field(default_factory=list)
    feed: Feed | None = None
    preview: Preview | None = None


@dataclass
class NotChecked:
    check: str
    reason: str


@dataclass(frozen=True)
class OwnError:
    """loadaudit's own code raised."""

    part: str
    error: str
    traceback: str


@dataclass
class TimingChange:
    loader: str
    old_ms: float
    new_ms: float
    verdict: str


@dataclass
class Comparison:
    new: list[Finding] = field(default_factory=list)
    mended: list[Finding] = field(default_factory=list)
    unjudged: list[Finding] = field(default_factory=list)
    timing: list[TimingChange] = field(default_factory=list)
    data: list[DataChange] = field(default_factory=list)


@dataclass
class Report:
    schema_version: int = SCHEMA_VERSION
    version: str = __version__
    command: str = "report"
    target: str = ""
    passed: bool = True
    failure: str | None = None
    findings: list[Finding] = field(default_factory=list)
    loaders: list[Loader] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    files_checked: int = 0
    suppressed: int = 0
    baselined: list[Finding] = field(default_factory=list)
    stale: list[Finding] = field(default_factory=list)
    comparison: Comparison | None = None
    messages: list[str] = field(default_factory=list)
    output: str = ""
    own_faults: list[OwnError] = field(default_factory=list)

    @property
    def data_has_changed(self) -> bool:
        return any(each.verdict == "changed" for each in self.comparison.data) if self.comparison else False

    @property
    def undecided(self) -> list[str]:
        """What was not checked at all, as against in part."""
        return list(dict.fromkeys(each.check for each in self.not_checked if each.check not in self.checks))
