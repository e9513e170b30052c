"""Where a sample's time goes, by stage."""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from loadaudit.auditor.report.model import StageShare
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.hot_lines import FEWEST_SECONDS, samples_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.timing import rounded
from loadaudit.runtime.events.timing import PipelineStage, Window
from loadaudit.runtime.origins import USER, users_of
from loadaudit.runtime.timing.stages import COPYING

_SMALLEST_SHARE = 0.005


def stage_times(loader: LoaderRecord) -> list[StageShare]:
    events = samples_of(loader)
    times = [each for event in events for each in event.stages]
    seconds, all_ticks = sum(each.seconds for each in times), sum(each.ticks for each in times)
    windows = loader.of(Window, loader.recording.timed)
    samples = sum(each.samples for each in events) or sum(each.batches * (each.batch_size or 1) for each in windows)
    if seconds < FEWEST_SECONDS or not samples:
        return []
    # Each look at a stack is worth as much as another, however far apart they were taken.
    ticks: dict[PipelineStage, list[int]] = defaultdict(lambda: [0, 0])
    for each in times:
        ticks[each.stage][each.on_cpu] += each.ticks
    found = []
    for stage, (waiting, working) in sorted(ticks.items(), key=lambda pair: -sum(pair[1])):
        if (share := (waiting + working) / all_ticks) >= _SMALLEST_SHARE:
            path, line = _place(stage, loader)
            kind = "cpu" if working >= waiting else "wait"
            found.append(
                StageShare(stage.name, rounded(share * seconds * 1000 / samples), round(share, 3), kind, path, line)
            )
    return found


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
