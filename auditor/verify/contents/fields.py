"""A loader's fields and sources, as the report describes them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict

import numpy as np

from loadaudit.auditor.ledger.table import KEY, Array
from loadaudit.auditor.report.contents import Field, Histogram, Lengths, SourceShare
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.contents.profiles import Profile, field_name, profiles_of
from loadaudit.auditor.verify.contents.surveys import survey_of
from loadaudit.auditor.verify.contents.targets import losses_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import DatasetDescribed, Form, SourceUsed
from loadaudit.runtime.events.samples import Kind, Samples, Source

_MAX_FIELDS, _MAX_CLASSES, _MAX_SOURCES, _BINS = 24, 32, 32, 24
_AT_LIMIT = 3
"""Rows that share the greatest length show a limit from this many on."""


def _figure(value: float) -> float:
    return float(f"{value:.5g}")


def fields_of(loader: LoaderRecord) -> list[Field]:
    profiles = list(profiles_of(loader).values())[:_MAX_FIELDS]
    fields = [_field(each, loader.recording.probed.plan.shows_samples) for each in profiles]
    sequences = [
        (profile, field)
        for profile, field in zip(profiles, fields, strict=True)
        if profile.form in (Form.TOKENS, Form.TARGETS)
    ]
    tokens = next((profile for profile, _ in sequences if profile.form is Form.TOKENS), None)
    for profile, field in sequences:
        if profile.form is Form.TARGETS:
            real = int(tokens.lengths.sum()) if tokens and tokens.shape == profile.shape else profile.positions
            field.targets = _figure(min(int(profile.lengths.sum()) / max(real, 1), 1))
            field.empty_rows = _figure(float((profile.lengths == 0).mean())) if len(profile.lengths) else None
    # The loss knows best, since a step may mask the targets itself.
    loss = next((each for each in losses_of(loader) if each.are_tokens), None)
    if loss and sequences and all(field.targets is None for _, field in sequences):
        field = next((field for profile, field in sequences if profile.path == loss.field), sequences[-1][1])
        field.targets, field.empty_rows = _figure(loss.share), _figure(loss.empty_rows / loss.rows)
    return fields


def _field(profile: Profile, shows_samples: bool) -> Field:
    field = Field(field_name(profile.path), profile.form.value, profile.dtype, profile.shape, profile.rows)
    if profile.has_figures:
        field.min, field.max = _figure(profile.low), _figure(profile.high)
        field.mean, field.std = [*map(_figure, profile.means)], [*map(_figure, profile.deviations)]
    classes, total = profile.classes, profile.classes.total()
    if classes and 2 * len(classes) <= total:
        commonest = classes.most_common(_MAX_CLASSES)
        if profile.form in (Form.INTEGER, Form.MASK):
            commonest.sort(key=lambda pair: int(pair[0]))
        elif not shows_samples:
            commonest = [(f"#{number}", count) for number, (_, count) in enumerate(commonest, start=1)]
        field.classes = {name: _figure(count / total) for name, count in commonest}
        field.class_count = len(classes)
    elif len(profile.lengths) and profile.form in (Form.TOKENS, Form.TEXT):
        field.lengths, field.histogram = _lengths(profile), _histogram(profile.lengths)
    elif profile.form in (Form.IMAGE, Form.ARRAY, Form.NUMBER, Form.INTEGER):
        field.histogram = _histogram(profile.excerpt[np.abs(profile.excerpt) < 1e30])
    return field


def _lengths(profile: Profile) -> Lengths:
    lengths = profile.lengths
    found = Lengths(int(lengths.min()), int(np.median(lengths)), int(lengths.max()))
    if profile.form is Form.TOKENS:
        found.padding = _figure(1 - int(lengths.sum()) / max(profile.positions, 1))
        longest, next_longest = (int((lengths == found.max - less).sum()) for less in (0, 1))
        has_limit = (
            found.min < found.max and longest >= _AT_LIMIT * max(next_longest, 1) and longest > len(lengths) / 50
        )
        has_limit &= found.max == max(each.shape[-1] for each in profile.summaries) or not found.padding
        found.at_limit = _figure(longest / len(lengths)) if has_limit else 0.0
    return found


def _histogram(values: Array) -> Histogram | None:
    values = values.astype(np.float64)
    if not values.size or np.isclose(values.min(), values.max()):
        return None
    counts, edges = np.histogram(values, _BINS)
    return Histogram(
        _figure(edges[0]), _figure(edges[-1]), [round(count / values.size, 4) for count in counts.tolist()]
    )


def sources_of(loader: LoaderRecord) -> list[SourceShare]:
    """By the parts of a `ConcatDataset`, by what a stream's generators read, or by the folders of the files."""
    counts = _of_parts(loader) or _of_generators(loader) or _of_folders(loader)
    shares = (
        [(name, count / counts.total()) for name, count in counts.most_common(_MAX_SOURCES)] if counts.total() else []
    )
    return [SourceShare(shown_data(name) if os.path.isabs(name) else name, _figure(share)) for name, share in shares]


def _of_parts(loader: LoaderRecord) -> Counter[str]:
    parts = next((each.parts for each in loader.of(DatasetDescribed)), [])
    counts: Counter[str] = Counter()
    keys = [
        read.columns[KEY]
        for record in survey_of(loader).records
        if record.keys
        for read in record.keys.reads
        if read.rows
    ]
    for column in keys if len(parts) > 1 else ():
        if column.kind is Kind.INDEX:
            places = np.searchsorted(np.cumsum([size for _, size in parts]), column.values, "right")
            for number, ((name, _), count) in enumerate(
                zip(parts, np.bincount(places, minlength=len(parts)).tolist(), strict=False), start=1
            ):
                is_ambiguous = sum(other == name for other, _ in parts) > 1
                counts[f"{name} ({number})" if is_ambiguous else name] += count
    return counts


def _of_generators(loader: LoaderRecord) -> Counter[str]:
    """Of the stages that have several sources, the one whose items are most nearly the samples."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for event in loader.of(SourceUsed):
        groups[event.group][event.name] += event.count
    rows = max((each.rows for each in profiles_of(loader).values()), default=0)
    candidates = [each for each in groups.values() if len(each) > 1 and each.total() >= rows / 2]
    counts = min(
        candidates, key=lambda each: (not all(map(os.path.isabs, each)), abs(each.total() - rows)), default=Counter()
    )
    return _by_folder(counts) if len(counts) > _MAX_SOURCES else counts


def _of_folders(loader: LoaderRecord) -> Counter[str]:
    fetched = (each for each in loader.of(Samples) if each.source is Source.FETCH and each.reader.epoch == 1)
    counts = _by_folder(Counter(label for event in fetched for _, label in event.labels))
    # Folders that are the classes are no sources.
    classes = {len(each.classes) for each in profiles_of(loader).values() if each.form is Form.INTEGER}
    return Counter() if len(counts) in classes else counts


def _by_folder(files: Counter[str]) -> Counter[str]:
    """By the first folder in which their paths differ."""
    if not files or not all(map(os.path.isabs, files)):
        return Counter()
    root, counts = os.path.commonpath([os.path.dirname(file) for file in files]), Counter[str]()
    for file, count in files.items():
        step, is_deeper, _ = os.path.relpath(file, root).partition(os.sep)
        counts[os.path.join(root, step) if is_deeper else root] += count
    return counts if 1 < len(counts) <= _MAX_SOURCES else Counter()
