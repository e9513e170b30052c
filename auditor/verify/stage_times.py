"""Where a sample's time goes, by stage."""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from loadaudit.auditor.report.model import StageShare
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.hot_lines import FEWEST_SECONDS, samples_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.timing import rounded
from loadaudit.runtime.events.state import Border
from loadaudit.runtime.events.timing import PipelineStage, Window
from loadaudit.runtime.origins import USER, users_of
from loadaudit.runtime.timing.stages import COPYING, DECODING

_SMALLEST_SHARE = 0.005
_SAVED_AT_HALF_THE_SIZE = 0.75


class Saving(NamedTuple):
    """A way to do less of some stages."""

    action: str
    share: float
    """Theirs, of the loading time."""
    saved_share: float


class _Total(NamedTuple):
    stage: PipelineStage
    share: float
    is_cpu: bool
    can_be_cached: bool


def stage_times(loader: LoaderRecord) -> list[StageShare]:
    seconds = sum(each.seconds for event in samples_of(loader) for each in event.stages)
    rows = _rows_timed(loader)
    found = []
    for total in loader.derived(_totals) if rows else ():
        path, line = _place(total.stage, loader)
        milliseconds, kind = rounded(total.share * seconds * 1000 / rows), "cpu" if total.is_cpu else "wait"
        found.append(StageShare(total.stage.name, milliseconds, round(total.share, 3), kind, path, line))
    return found


def savings(loader: LoaderRecord) -> tuple[Saving, ...]:
    found = []
    totals = loader.derived(_totals)
    for total in (each for each in totals if each.stage == DECODING):
        action = "decoding half as wide and high, or a quarter as much,"
        found.append(Saving(action, total.share, _SAVED_AT_HALF_THE_SIZE * total.share))
    if cacheable := [each for each in totals if each.can_be_cached]:
        share = sum(each.share for each in cacheable)
        before = " and the other deterministic steps" if cacheable[1:] else ""
        found.append(Saving(f"caching the result of {cacheable[0].stage.name}{before}", share, share))
    return tuple(found)


def _totals(loader: LoaderRecord) -> list[_Total]:
    """Costliest first."""
    times = [each for event in samples_of(loader) for each in event.stages]
    if sum(each.seconds for each in times) < FEWEST_SECONDS:
        return []
    # Each look at a stack is worth as much as another, however far apart they were taken.
    ticks: dict[PipelineStage, list[int]] = defaultdict(lambda: [0, 0])
    follows_chance = set()
    for each in times:
        nesting = _as_written((*each.around, each.stage), loader)
        ticks[nesting[-1]][each.on_cpu] += each.ticks
        steps = [step for step in nesting if step.pipeline]
        if not steps or not all(step.is_deterministic for step in steps):
            follows_chance.add(nesting[-1])
    all_ticks = sum(each.ticks for each in times)
    totals = [
        _Total(stage, (waiting + working) / all_ticks, working >= waiting, stage not in follows_chance)
        for stage, (waiting, working) in ticks.items()
    ]
    return sorted((each for each in totals if each.share >= _SMALLEST_SHARE), key=lambda each: -each.share)


def _as_written(nesting: tuple[PipelineStage, ...], loader: LoaderRecord) -> tuple[PipelineStage, ...]:
    """Up to the innermost step that the user's source defines or lists. What lies inside that is its machinery."""
    for depth in range(len(nesting), 0, -1) if nesting[1:] else ():
        step = nesting[depth - 1]
        is_users = step.defined is not None and step.defined.origin == USER
        files = loader.recording.sources.user_files
        if is_users or (step.pipeline and any(any(_mentions(step, path)) for path in files)):
            return nesting[:depth]
    return nesting


def _rows_timed(loader: LoaderRecord) -> float:
    """Where the stream makes its own batches, what was counted is batches. The ledger knows their rows."""
    counted = sum(each.samples for each in samples_of(loader))
    if counted:
        borders = loader.of(Border)
        are_rows = all(each.is_batched for each in borders) if borders else loader.facts.batch_size is not None
    else:
        windows = loader.of(Window, loader.recording.timed)
        counted = sum(each.batches * (each.batch_size or 1) for each in windows)
        are_rows = any(each.batch_size for each in windows)
    if are_rows:
        return counted
    epoch = accounts_of(loader).alone.epoch.selection
    return counted * epoch.rows / epoch.batches if epoch.rows else counted


def copy_share(loader: LoaderRecord) -> float:
    """The share of the wait that is a copy to the device. Workers' time is left out, since they work meanwhile."""
    copying = sum(each.seconds for event in samples_of(loader) for each in event.stages if each.stage == COPYING)
    waited = sum(each.all_waits for each in loader.of(Window, loader.recording.timed) if each.mode == "log")
    return min(copying / waited, 1) if copying and waited else 0


def _place(stage: PipelineStage, loader: LoaderRecord) -> tuple[str, int | None]:
    """The line that put a step in its pipeline, or else where the user wrote it."""
    if stage.defined is None and not stage.pipeline:
        return "", None
    made = [frame.path for frame in users_of(loader.made)]
    files = sorted(loader.recording.sources.user_files, key=lambda path: path not in made)
    candidates = [
        (score, -order, path, line) for order, path in enumerate(files) for score, line in _mentions(stage, path)
    ]
    if candidates:
        _, _, path, line = max(candidates, key=lambda each: each[:2])
        return shown(path), line
    own = stage.defined if stage.defined and stage.defined.origin == USER else next(iter(users_of(loader.made)), None)
    return (shown(own.path), own.line) if own else ("", None)


def _mentions(stage: PipelineStage, path: str) -> Iterator[tuple[float, int]]:
    """How well each place in a file matches the step and its neighbours."""
    for node in _nodes(path, stage.name):
        items = node.args if isinstance(node, ast.Call) else getattr(node, "elts", [])
        names = list(map(_name, items))
        if len(names) == len(stage.pipeline) and (agreeing := sum(map(str.__eq__, names, stage.pipeline))):
            yield agreeing + (agreeing == len(names)) - 0.5 * (len(names) - agreeing), items[stage.position].lineno
        elif stage.pipeline and stage.name in names:
            yield 0.1 * len(set(names) & set(stage.pipeline)), items[names.index(stage.name)].lineno
        if isinstance(node, ast.Call) and _name(node) == stage.name and (stage.pipeline or stage.name[0].isupper()):
            yield 0.05, node.lineno


@cache
def _nodes(path: str, name: str) -> list[ast.List | ast.Tuple | ast.Call]:
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name.encode() in (source := Path(path).read_bytes()):
            return [node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.List, ast.Tuple, ast.Call))]
    return []


def _name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return _name(node.args[0] if _name(node.func) == "partial" and node.args else node.func)
    return "lambda" if isinstance(node, ast.Lambda) else getattr(node, "attr", getattr(node, "id", ""))
