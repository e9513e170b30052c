"""Recordings that are written down, and judged without a process."""

import itertools
import os

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.verdicts import judge, recording_of
from loadaudit.runtime.events.base import Reader
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import ChecksRan, Finished, LoaderFacts, LoaderStarted, TrainingSeen, UserFiles
from loadaudit.runtime.events.samples import (
    Fetched,
    Iterated,
    IterationStarted,
    ReaderStarted,
    Sample,
    SamplerFacts,
)
from loadaudit.runtime.origins import USER, Frame
from loadaudit.runtime.plan import Plan
from loadaudit.runtime.probes.registry import PROBES

MAIN = Reader("train", 0, "inner", 1)


def line(number):
    return Frame(os.path.abspath("train.py"), number, "", USER)


def by(reader, *events, pid=None):
    for event in events:
        event.reader, event.pid = (
            reader,
            pid or 100 * reader.rank + 1 + (0 if reader.worker is None else 1 + reader.worker),
        )
    return events


def worker(number, workers=2, epoch=1):
    return MAIN._replace(epoch=epoch, worker=number, workers=workers)


def iteration(workers=0, is_stream=False, persistent=False, chain=("SequentialSampler",), **more):
    return IterationStarted(
        (line(1),), workers, is_stream, persistent, 2, False, False, False, None, SamplerFacts(list(chain)), **more
    )


def a_run(workers=0, is_stream=False, length=None, persistent=False, reader=MAIN, world=1, **more):
    """A command whose loader trained, was checked for 40 batches, and was ended."""
    facts = LoaderFacts("DataLoader", "DataLoader", length, workers, 2 * workers, persistent, is_stream)
    main = by(
        reader._replace(workers=workers),
        LoaderStarted(facts, (line(1),), world),
        UserFiles([line(1).path]),
        iteration(workers, is_stream, persistent, **more),
        *(ResourceSnapshot("tick", tick, private_mb=100) for tick in (1, 5, 10, 20, 40)),
        Iterated(40, complete=False),
        TrainingSeen(trains=True, with_gradients=True, has_model=False),
        ChecksRan(40, [each.__name__ for each in PROBES]),
        Finished(),
    )
    readers = (by(reader._replace(worker=number, workers=workers), ReaderStarted()) for number in range(workers))
    return [*main, *itertools.chain(*readers)]


def fetched(number, names, exhausted=False, epoch=1):
    return by(worker(number, epoch=epoch), Fetched([Sample(f"d{each}", "") for each in names], exhausted))


def judged(*groups, replays=False, **ending):
    events = list(itertools.chain(*groups))
    for moment, event in enumerate(events, start=1):
        event.time = moment
    report, settings = Report(command="verify"), SettingsFinder()
    stage = Run(Plan("command", 40, ""), events, batches=40, **ending)
    judge(recording_of([stage], settings, "train.py", replays), report, settings)
    return report


def fired(report):
    return {each.check for each in report.findings if each.measured}


def reason(report, check):
    return next(each.reason for each in report.not_checked if each.check == check)
