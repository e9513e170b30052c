"""Reports to render, made without running anything."""

from loadaudit.auditor.report.as_json import render
from loadaudit.auditor.report.model import (
    Finding,
    HotLine,
    Loader,
    NotChecked,
    Rank,
    Related,
    Report,
    Series,
    Timing,
    Usage,
    Wait,
)

HOSTILE = (
    "<script>alert(1)</script>\x1b[2J\0 ```x` [a](http://example.invalid) @team {0} ##[error]50%\n::error::forged\u202e"
)


def finding(fingerprint="a", **changes):
    fields = {
        "code": "LA301",
        "name": "generator-holds-stream",
        "severity": "warning",
        "path": "data/ds.py",
        "line": 31,
        "column": 5,
    }
    return Finding(**{**fields, "message": "stays open", "fingerprint": fingerprint, "check": "stream-leak", **changes})


def loader(log_ms=40.0, error=0.05, **changes):
    timing = Timing(
        log_ms,
        [log_ms * (1 - error), log_ms * (1 + error)],
        10.0,
        4.0,
        [3.8, 4.2],
        "input-bound",
        310.0,
        wait_ms=Wait(30, 29, 35, 60),
    )
    series = Series(
        [30.0, 29.0, 60.0],
        [40.0, 39.0, 70.0],
        [10.0, 10.1, 10.0],
        [Usage("worker 0", [0.0, 1.0], [9, 99], [80.0, 81.0])],
    )
    fields = {"name": "train.py:9", "batches": 200, "timing": timing, "path": "train.py", "line": 9, "series": series}
    return Loader(**{**fields, "hot_lines": [HotLine("data/aug.py", 8, 0.75, "cpu", 0.7)], **changes})


def node(rank, samples, wait_ms=1.0):
    own = loader(world_size=2, ranks=[Rank(rank, 200, wait_ms, Timing(log_ms=40.0), samples)])
    return Report(command="verify", loaders=[own], not_checked=[NotChecked("other-ranks", "they run elsewhere")])


def hostile():
    related = [Related(HOSTILE, 2, HOSTILE)]
    path = "::warning::a,b\x1b<img src=x>.py"
    text = {"message": HOSTILE, "source": HOSTILE, "remedy": HOSTILE, "evidence": [HOSTILE]}
    hot = HotLine(path, 1, 1.0, "cpu", 1.0, HOSTILE, HOSTILE, HOSTILE)
    return Report(
        command="verify",
        target=HOSTILE,
        findings=[
            finding(path=path, verdict="confirmed", related=related, **text),
            finding("b", verdict="ran-clean", **text),
        ],
        loaders=[loader(name=HOSTILE, kind=HOSTILE, next_step=HOSTILE, hot_lines=[hot])],
        not_checked=[NotChecked(HOSTILE, HOSTILE)],
        messages=[HOSTILE],
        output=HOSTILE,
    )


def save(work, name, report):
    work.write(name, render(report).encode())
    return name
