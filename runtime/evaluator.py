"""`LoaderEvaluator`: log and replay timing for a loop of your own."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from time import perf_counter
from typing import Any, Literal

from .families.registry import describe
from .inspection.description import is_data_loader, length_of
from .passes.log_and_replay import log_batch, replay_batch, warm_up_for
from .timing import speedup
from .timing.replay import DEFAULT_BATCHES, MAX_BYTES, ReplayCache
from .timing.stopwatch import Stopwatch

PathLike = str | os.PathLike[str]


class _Measurement:
    """Shared by an evaluator and the copies that a framework makes of it."""

    def __init__(self, mode: str, cached: int, metrics_file: PathLike | None, cache_bytes: int, unsized: int) -> None:
        if mode not in ("log", "replay"):
            raise ValueError(f'mode must be "log" or "replay", not {mode!r}')
        if min(cached, cache_bytes, unsized) < 1:
            raise ValueError("num_cached_batches, max_cache_bytes and replay_batches must be at least 1")
        self.mode, self.cached, self.metrics_file, self.cache_bytes, self.unsized = (
            mode,
            cached,
            metrics_file,
            cache_bytes,
            unsized,
        )
        self.stopwatch = Stopwatch()
        self.cache = ReplayCache(cached, cache_bytes)
        self.cached_from: object = None
        self.epoch_length: int | None = None

    def fill_cache(self, loader: Iterable[Any]) -> None:
        self.cache, self.cached_from = ReplayCache(self.cached, self.cache_bytes), loader
        for batch in loader:
            self.cache.add(batch)
            if self.cache.is_full:
                self.epoch_length = length_of(loader)
                break
        else:
            self.epoch_length = len(self.cache.batches)


class LoaderEvaluator:
    """Wraps a loader. In "log" mode it times the real batches; in "replay" mode it serves copies of the first few.

    Run the same loop once in each mode, and pass both to `compare`. The wrapper has all the loader's attributes, and
    around a DataLoader it is one. A replayed epoch is as long as the loader, or `replay_batches` if that has no length.
    """

    _source: Any
    _measurement: _Measurement

    def __new__(cls, dataloader: Any = None, *args: Any, **kwargs: Any) -> LoaderEvaluator:
        kind: type[LoaderEvaluator] = _as_data_loader(cls, type(dataloader)) if is_data_loader(dataloader) else cls
        return object.__new__(kind)

    def __init__(
        self,
        dataloader: Iterable[Any],
        mode: Literal["log", "replay"] = "log",
        num_cached_batches: int = DEFAULT_BATCHES,
        metrics_file: PathLike | None = None,
        *,
        max_cache_bytes: int = MAX_BYTES,
        replay_batches: int = 1000,
    ) -> None:
        measurement = _Measurement(mode, num_cached_batches, metrics_file, max_cache_bytes, replay_batches)
        self._adopt(dataloader, measurement)
        if mode == "replay":
            measurement.fill_cache(dataloader)

    def _adopt(self, loader: Any, measurement: _Measurement) -> None:
        vars(self).update(_source=loader, _measurement=measurement)

    @property
    def dataloader(self) -> Any:
        return self._source

    @property
    def mode(self) -> str:
        return self._measurement.mode

    def __getattr__(self, name: str) -> Any:
        if name in ("_source", "_measurement"):
            raise AttributeError(name)
        return getattr(self._source, name)

    def __len__(self) -> int:
        return len(self._source)

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        own = self._measurement
        rebuild = functools.partial(LoaderEvaluator, max_cache_bytes=own.cache_bytes, replay_batches=own.unsized)
        return rebuild, (self._source, own.mode, own.cached, own.metrics_file)

    def __iter__(self) -> Iterator[Any]:
        stopwatch = self._measurement.stopwatch
        try:
            yield from self._replayed() if self.mode == "replay" else self._logged()
        finally:
            stopwatch.finish_step()
            stopwatch.pause()
            if self._measurement.metrics_file:
                self.save_metrics(self._measurement.metrics_file)

    def _logged(self) -> Iterator[Any]:
        stopwatch = self._measurement.stopwatch
        stopwatch.begin(warm_up_for(describe(self._source).workers, length_of(self._source) or 20), perf_counter())
        fetch = functools.partial(next, iter(self._source))
        while True:
            try:
                yield log_batch(stopwatch, fetch)
            except StopIteration:
                return

    def _replayed(self) -> Iterator[Any]:
        own = self._measurement
        if own.cached_from is not self._source:
            own.fill_cache(self._source)
        length = own.unsized if own.epoch_length is None else own.epoch_length
        own.cache.rewind()
        own.stopwatch.begin(warm_up_for(0, length))
        for served in range(length):
            yield replay_batch(own.stopwatch, own.cache, length - served)

    def get_metrics(self) -> dict[str, Any]:
        """In seconds, over all epochs so far. A batch's time is the wait for it; a step includes your work."""
        own = self._measurement
        waits, steps = list(own.stopwatch.waits), speedup.usable(own.stopwatch.steps, own.stopwatch.early_steps)
        return {
            "mode": own.mode,
            "total_batches": len(waits),
            "total_time": own.stopwatch.total,
            "avg_batch_time": sum(waits) / len(waits) if waits else 0.0,
            "min_batch_time": min(waits, default=0.0),
            "max_batch_time": max(waits, default=0.0),
            "batch_times": waits,
            "cached_batches": len(own.cache.batches),
            "cache_ready": bool(own.cache.batches),
            "step_times": [step.seconds for step in steps],
            "workers": describe(self._source).workers or 0,
        }

    def save_metrics(self, filename: PathLike) -> None:
        with open(filename, "w", encoding="utf-8") as file:
            json.dump(self.get_metrics(), file, indent=2)

    def print_summary(self) -> None:
        metrics = self.get_metrics()
        mean, low, high = (metrics[f"{name}_batch_time"] * 1000 for name in ("avg", "min", "max"))
        print(f"{metrics['mode']} mode: {metrics['total_batches']} batches in {metrics['total_time']:.2f} s")
        print(f"wait per batch: mean {mean:.2f} ms, min {low:.2f} ms, max {high:.2f} ms")
        if metrics["cache_ready"]:
            print(f"replayed from {metrics['cached_batches']} cached batches")

    @staticmethod
    def compare(
        log: LoaderEvaluator | Mapping[str, Any], replay: LoaderEvaluator | Mapping[str, Any]
    ) -> dict[str, Any]:
        """The speed-up that a perfect loader would give. Takes evaluators, or their metrics."""
        means = []
        for mode, run in (("log", log), ("replay", replay)):
            metrics = run.get_metrics() if isinstance(run, LoaderEvaluator) else run
            if metrics["mode"] != mode:
                raise ValueError("compare takes a log run first and a replay run second")
            if len(metrics["step_times"]) < speedup.MIN_STEPS:
                raise ValueError(f"the {mode} run has too few batches to compare")
            means.append(speedup.mean_step(metrics["step_times"], metrics["workers"]))
        ratio = speedup.speedup(*means)
        return {
            "log_ms": means[0].value * 1000,
            "replay_ms": means[1].value * 1000,
            "speedup": ratio.value,
            "speedup_interval": list(ratio.interval),
            "verdict": speedup.verdict(ratio),
        }


def _as_data_loader(wrapper: type[LoaderEvaluator], loader_class: Any) -> Any:
    """A class, for one evaluator, that is also the loader's.

    Lightning adds its DistributedSampler only to a DataLoader, by calling the loader's class with new arguments.
    The loader that this makes is measured too, into the same figures.
    """
    if issubclass(loader_class, LoaderEvaluator):
        return wrapper
    shared: list[_Measurement] = []

    @functools.wraps(loader_class.__init__)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        if shared:
            adopt(self, loader_class(*args, **kwargs), shared[0])
        else:
            wrapper.__init__(self, *args, **kwargs)

    def adopt(self: Any, loader: Any, measurement: _Measurement) -> None:
        shared[:] = [measurement]
        for name, value in (("__dict__", vars(loader)), ("_source", loader), ("_measurement", measurement)):
            object.__setattr__(self, name, value)

    members = {
        "__slots__": ("_source", "_measurement"),
        "__new__": lambda cls, *args, **kwargs: object.__new__(cls),
        "__init__": initialise,
        "__del__": lambda self: None,
        "_adopt": adopt,
    }
    return type(loader_class)(wrapper.__name__, (wrapper, loader_class), members)
