"""What a parked fork does for its loader, once it is let go. Each task runs in forks of its own."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..events.dry_run import DryRunEnded
from ..events.samples import Source
from ..inspection.description import has_fork_context, sample_at, stream_beneath_ranks
from ..inspection.reach import is_a
from ..origins import describe_error, is_own_error
from ..plan import Task
from ..samples.recorder import MAX_ROWS, Recorder
from ..samples.shards import record_shards
from ..session import Session, rank_and_world
from ..survey import trial
from ..survey.budget import MOST_OVERRUN
from ..survey.keys import keys_of
from ..survey.reading import BRIEF_SECONDS, survey_indexed, survey_seconds, survey_stream
from . import forks, indices, mutation, pickling, reading
from .orders import Orders

READING_SECONDS, SAMPLER_SECONDS = 2.0, 30.0
_BRIEF_SECONDS, _PICKLING_SECONDS, _GRACE = 1.0, 10.0, 3.0
_MOST_SECONDS = 20.0
_TRIAL_ROWS, _TRIAL_INDICES = 64, 4
_CONTROL_ROWS = 512
"""Of a map-style dataset. The sampler shows the rest of its epoch."""
_FEWEST_ROWS = 4096


class DryRun:
    def __init__(self, session: Session, loader: Any, sampled: Iterator[Any] | None, orders: Orders) -> None:
        """`sampled` is what a map-style loader's sampler has still to yield."""
        self._session, self._loader, self._sampled, self._orders = session, loader, sampled, orders
        self._workers = int(loader.num_workers)
        self._seconds = _BRIEF_SECONDS
        if orders.epoch_seconds:
            self._seconds = READING_SECONDS + min(orders.epoch_seconds * max(self._workers, 1), _MOST_SECONDS)
        # A stream that never ends for one reader is followed well past what the run itself has read.
        self._most_rows = min(int(2 * orders.rows) + _FEWEST_ROWS, MAX_ROWS)

    def run(self) -> None:
        loader = self._loader
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        sys.modules["torch"].set_num_threads(1)  # OpenMP's threads are gone in a fork.
        # These two run beside the others, whose results they cannot change.
        seconds = survey_seconds(self._session.plan) if self._orders.has_splits else BRIEF_SECONDS
        surveying = self._start(Task.SURVEY, functools.partial(self._survey, seconds))
        trying = self._start(Task.TRIAL, self._try)
        if self._workers and not has_fork_context(loader):
            self._task(Task.PICKLING, _PICKLING_SECONDS, lambda: pickling.try_pickling(loader, self._session.log))
        if self._sampled is None:
            self._read_stream()
        else:
            self._read_by_index()
        self._await(Task.TRIAL, trying, MOST_OVERRUN * trial.SECONDS)
        self._await(Task.SURVEY, surveying, MOST_OVERRUN * (seconds + BRIEF_SECONDS))

    def _task(self, task: Task, seconds: float, *parts: Callable[[], object]) -> bool:
        """Each part runs in a fork of its own, so that none changes what another sees. False if one got stuck."""
        return self._await(task, self._start(task, *parts), seconds)

    def _start(self, task: Task, *parts: Callable[[], object]) -> list[int]:
        session = self._session
        if task not in session.plan.tasks:
            return []

        def work(part: Callable[[], object]) -> None:
            try:
                part()
            except reading.OwnFailure:
                pass
            except BaseException as error:
                if is_own_error(error):
                    session.fail(task.value, error)
                else:
                    session.log.write(DryRunEnded(task, describe_error(error).last_line))
            else:
                session.log.write(DryRunEnded(task))

        return [forks.fork(session, functools.partial(work, part)) for part in parts]

    def _await(self, task: Task, pids: list[int], seconds: float) -> bool:
        in_time = forks.wait_for(self._session, pids, seconds + _GRACE)
        if not in_time:
            self._session.log.write(DryRunEnded(task, f"it took over {seconds + _GRACE:.0f} s"))
        return in_time

    def _become(self, worker: int | None, workers: int) -> None:
        self._session.reader = self._session.reader._replace(worker=worker, workers=workers)
        if worker is not None:
            forks.become_worker(self._loader, worker, workers)

    def _become_first_worker(self) -> None:
        self._become(0 if self._workers else None, self._workers)

    def _record(self, source: Source, number: int, items: Iterator[reading.Item], seconds: float, most: int) -> None:
        indexed = None if self._sampled is None else self._loader.dataset
        recorder = Recorder(self._session, source, self._session.reader, number, indexed)
        reading.record_items(self._session, recorder, self._loader, items, seconds, most)

    def _survey(self, seconds: float) -> None:
        loader = self._loader
        if self._sampled is None:
            self._become(0 if self._workers else None, min(self._workers, 1))
            survey_stream(self._session, loader, stream_beneath_ranks(loader.dataset), seconds, self._most_rows)
            return
        keys = keys_of(loader, self._sampled, seconds)
        self._become_first_worker()
        survey_indexed(self._session, loader, keys, seconds)

    def _try(self) -> None:
        keys = None if self._sampled is None else keys_of(self._loader, self._sampled, trial.SECONDS)
        self._become_first_worker()
        if keys is None:
            trial.try_stream(self._session, self._loader.dataset)
        else:
            trial.try_indexed(self._session, self._loader, keys.chosen)

    def _read_by_index(self) -> None:
        session, compares = self._session, bool(self._orders.compares)
        assert self._sampled
        with _one_rank_at_a_time(session.folder):
            ask = functools.partial(indices.ask_sampler, session, self._loader, self._sampled, SAMPLER_SECONDS)
            self._task(Task.SAMPLER, 2 * SAMPLER_SECONDS, ask)
        if not self._task(Task.MUTATION, READING_SECONDS, self._find_drift):
            return
        controls = [functools.partial(self._read_indices_alone, number) for number in range(1 + compares)]
        if self._workers > 1:
            controls += [functools.partial(self._read_other_indices, worker) for worker in range(2)]
        if self._task(Task.ONE_READER, _BRIEF_SECONDS, *controls) and compares:
            self._task(Task.FIXED_SEED, self._seconds, self._read_indices_with_fixed_seed)

    def _find_drift(self) -> None:
        self._become_first_worker()
        if drift := mutation.find_drift(self._loader, READING_SECONDS / 2):
            self._session.log.write(drift)

    def _first_indices(self, most: int) -> list[Any]:
        """They are drawn first, since the sampler may use the generators that a worker seeds anew."""
        assert self._sampled
        return list(itertools.islice(self._sampled, most + 1))

    def _read_indices_alone(self, number: int) -> None:
        sampled, dataset = self._first_indices(_CONTROL_ROWS), self._loader.dataset
        self._become_first_worker()
        reading.reseed(dataset)
        items = reading.indexed_items(self._loader, sampled, functools.partial(sample_at, dataset))
        self._record(Source.ONE_READER, number, items, _BRIEF_SECONDS, _CONTROL_ROWS)

    def _read_other_indices(self, worker: int) -> None:
        sampled = self._first_indices(2 * _TRIAL_INDICES)[worker::2]
        self._become(worker, self._workers)
        items = reading.indexed_items(self._loader, sampled, reading.FixedSeedReader(self._loader.dataset).read)
        self._record(Source.OTHER_INDICES, 0, items, _BRIEF_SECONDS, _TRIAL_INDICES)

    def _read_indices_with_fixed_seed(self) -> None:
        sampled, dataset = self._first_indices(self._most_rows), self._loader.dataset
        self._become_first_worker()
        items = reading.indexed_items(self._loader, sampled, reading.FixedSeedReader(dataset).read)
        reading.read_fixed_indices(self._session, dataset, self._session.reader._replace(worker=None))
        self._record(Source.FIXED_SEED, 0, items, self._seconds, self._most_rows)

    def _read_stream(self) -> None:
        # torch itself shards a DataPipe as it starts each worker, which no other reader can stand in for.
        is_pipe = is_a(self._loader.dataset, "torch.utils.data", "IterDataPipe")
        if is_pipe and rank_and_world()[1] > 1:
            return
        controls = [functools.partial(self._read_stream_alone, number) for number in range(2)]
        if not self._task(Task.ONE_READER, self._seconds, *controls) or is_pipe:
            return
        workers = self._workers
        readers = range(workers) if workers else [None]
        shares = [functools.partial(self._read_share_with_fixed_seed, 0, worker, workers) for worker in readers]
        shares.append(functools.partial(self._read_share_with_fixed_seed, 1, 0 if workers else None, min(workers, 1)))
        self._task(Task.FIXED_SEED, self._seconds, *shares)
        if workers < 2:
            trials = [functools.partial(self._read_as_one_of_two, worker) for worker in range(2)]
            self._task(Task.TWO_WORKERS, _BRIEF_SECONDS, *trials)

    def _read_stream_alone(self, number: int) -> None:
        self._become(0 if self._workers else None, min(self._workers, 1))
        dataset = stream_beneath_ranks(self._loader.dataset)
        stream = iter(dataset)
        samples = reading.with_other_draws(stream, dataset)

        def items() -> Iterator[reading.Item]:
            yield from reading.stream_items(itertools.islice(samples, 1))
            if not number:
                record_shards(self._session, stream, self._session.reader, 1)
            yield from reading.stream_items(samples)

        self._record(Source.ONE_READER, number, items(), self._seconds, self._most_rows)

    def _read_share_with_fixed_seed(self, number: int, worker: int | None, workers: int) -> None:
        self._become(worker, workers)
        dataset = self._loader.dataset
        items = reading.stream_items(
            reading.with_fixed_seed(iter(dataset), dataset, self._loader.batch_sampler is None)
        )
        with contextlib.suppress(reading.DrawsNothing):
            self._record(Source.FIXED_SEED, number, items, self._seconds, self._most_rows)

    def _read_as_one_of_two(self, worker: int) -> None:
        self._become(worker, 2)
        self._record(Source.TWO_WORKERS, 0, reading.stream_items(self._loader.dataset), _BRIEF_SECONDS, _TRIAL_ROWS)


@contextlib.contextmanager
def _one_rank_at_a_time(folder: str) -> Iterator[None]:
    """Walking a list of indices copies its pages."""
    import fcntl

    with open(os.path.join(folder, "plan.json"), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
