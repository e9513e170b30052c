from __future__ import annotations

import os
from collections.abc import Iterator

from loadaudit.auditor.report.phrases import timing_summary
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.origins import USER, Frame


@check("LA917", "data-bound", severity="note", remedy="see the hot lines")
def data_bound(run: Recording) -> Iterator[Harm | Skipped]:
    """The training step waits for data: a perfect loader would be over 1.2 times faster, by the whole interval.

    It needs `--step` or `--replay`. It fails a run only with `--fail-on data-bound`.
    """
    for loader in run.loaders:
        if loader.timing.verdict == "input-bound":
            message = (
                f"the step waits for data: with a perfect loader it would be {loader.timing.speedup:.1f} times faster"
            )
            place = Frame(os.path.abspath(loader.path), loader.line, "", USER)
            yield Harm(message, [place], [timing_summary(loader)], remedy=loader.next_step or None)
