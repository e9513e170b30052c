"""Recordings that are written down, and judged without a process."""

import array
import itertools
import os

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.auditor.verify.plans import Plans
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.verdicts import judge, recording_of
from loadaudit.runtime.events.base import Reader
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import (
    ChecksRan,
    Finished,
    LoaderFacts,
    LoaderStarted,
    OwnFault,
    TrainingSeen,
    UserFiles,
)
from loadaudit.runtime.events.samples import (
    Column,
    Delivery,
    IterationStarted,
    Kind,
    ReaderStarted,
    SamplerFacts,
    Samples,
    Source,
)
from loadaudit.runtime.origins import USER, Frame
from loadaudit.runtime.plan import Plan
from loadaudit.runtime.samples.digests import digest_column

MAIN = Reader("train", 0, "inner", 1, iteration=1)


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
    return MAIN._replace(epoch=epoch, iteration=epoch, worker=number, workers=workers)


def iteration(workers=0, is_stream=False, persistent=False, chain=("SequentialSampler",), size=None, **more):
    return IterationStarted(
        (line(1),),
        workers,
        is_stream,
        persistent,
        2,
        False,
        False,
        False,
        size,
        SamplerFacts(list(chain)),
        whole_size=size,
        **more,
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
        TrainingSeen(trains=True, with_gradients=True, has_model=False),
        ChecksRan(40),
        Finished(),
    )
    readers = (by(reader._replace(worker=number, workers=workers), ReaderStarted()) for number in range(workers))
    return [*main, *itertools.chain(*readers)]


def rows(source, names, ended=False, number=0, field="name"):
    """In batches of four. Numbers under the field `key` are a sampler's indices."""
    names = list(names)
    sizes = [len(names[start : start + 4]) for start in range(0, len(names), 4)]
    if field == "key":
        column = Column(field, Kind.INDEX, array.array("Q", names).tobytes())
    else:
        column = Column(field, Kind.TEXT, digest_column([f"sample {each}" for each in names]), 9)
    return Samples(source, number, sizes, [column], ended=ended)


def fetched(*shares, ended=False, epoch=1, reader=MAIN, field="name"):
    """What each worker fetched."""
    events = []
    for number, names in enumerate(shares):
        own = reader._replace(epoch=epoch, iteration=epoch, worker=number, workers=len(shares))
        events += by(own, rows(Source.FETCH, names, ended, field=field))
    return events


def delivered(*shares, ended=False, epoch=1, reader=MAIN, field="name"):
    """The workers' fetches, and the loop that received them in turn."""
    fetches = fetched(*shares, ended=ended, epoch=epoch, reader=reader, field=field)
    turns = sorted((ordinal, each.reader.worker) for each in fetches for ordinal in range(len(each.sizes)))
    deliveries = [[Delivery(reader.data_loader, epoch, number, ordinal)] for ordinal, number in turns]
    return [*fetches, *by(reader, Samples(Source.LOOP, epoch, [0] * len(turns), [], deliveries, ended=ended))]


def judged(*groups, replays=False, **ending):
    events = list(itertools.chain(*groups))
    for moment, event in enumerate(events, start=1):
        event.time = moment
    report, settings = Report(command="verify"), SettingsFinder()
    run = Run(Plans(Plan(40, ""), CHECKS, replays).command(), events, batches=40, **ending)
    judge(recording_of([run], settings, "train.py", replays), report, settings)
    assert len(report.own_faults) == len(run.of(OwnFault)), report.own_faults
    return report


def fired(report):
    return {each.check for each in report.findings if each.measured}


def reason(report, check):
    return next(each.reason for each in report.not_checked if each.check == check)


def outcome(report, check):
    return report.loaders[0].outcomes[check].outcome.value
