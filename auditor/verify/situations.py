"""What the advice needs to know about a loader, beside its figures."""

from __future__ import annotations

import functools
import statistics

from loadaudit.auditor.verify import safety
from loadaudit.auditor.verify.advice import Situation
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.stage_times import copy_share, savings
from loadaudit.runtime.events.timing import Window


def situation_of(loader: LoaderRecord) -> Situation:
    recording = loader.recording
    windows = [each for each in loader.of(Window, recording.timed) if each.mode == "log"]
    return Situation(
        loader.facts,
        recording.is_command,
        recording.cores,
        main_cpu=statistics.fmean([each.cpu for each in windows] or [0]),
        obstacle_to=functools.partial(safety.obstacle, loader),
        replays=recording.replays,
        tune_command=recording.tune_command,
        shards=safety.shards_dealt(loader),
        copy_share=copy_share(loader),
        is_machine_busy=recording.timed.is_machine_busy,
        batch_tensors=max((each.batch_tensors for each in windows if each.batch_tensors), default=None),
        batch_bytes=loader.batch_bytes,
        savings=savings(loader),
    )
