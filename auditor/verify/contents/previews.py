"""For `--show-samples`: a loader's batch, and its leaked samples beside those of training."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from loadaudit.auditor.ledger.answers import Different, Row
from loadaudit.auditor.report.contents import Piece, Preview, ShownField, ShownSample
from loadaudit.auditor.verify.contents import pictures, splits
from loadaudit.auditor.verify.contents.profiles import field_name
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import BatchShown, Excerpt, Form, RowShown

_MAX_LOADERS, _MAX_PICTURES, _MAX_PAIRS = 4, 2, 6
"""With these, the page stays under 5 MB."""
_SHOWN_NUMBERS = 12


def preview_of(loader: LoaderRecord) -> Preview | None:
    if not loader.recording.probed.plan.shows_samples or loader not in loader.recording.loaders[:_MAX_LOADERS]:
        return None
    preview = Preview()
    for event in loader.of(BatchShown)[:1]:
        preview.batch, preview.is_models = _shown(event.rows), event.is_models
    overlap = splits.overlap_of(loader) if splits.may_evaluate(loader) else None
    if overlap and isinstance(overlap.answer, Different):
        for ours, theirs in overlap.answer.counts.pairs[:_MAX_PAIRS]:
            preview.leaked.append(
                (_leaked(loader, ours, overlap.is_of_rows), _leaked(overlap.training, theirs, overlap.is_of_rows))
            )
    return preview


def _leaked(loader: LoaderRecord, row: Row, is_surveyed: bool) -> ShownSample:
    """Only its name, where it is not among the first rows of the survey."""
    own = (each for each in loader.of(RowShown) if (each.reader.rank, each.reader.worker, each.row) == row.at)
    event = next(own, None) if is_surveyed else None
    return ShownSample(_shown([event.fields])[0].fields if event else [], row.name)


def _is_picture(excerpt: Excerpt) -> bool:
    return bool(excerpt.size)


def _is_mask(excerpt: Excerpt, first: Excerpt) -> bool:
    """A mask of floats is known by its values."""
    is_binary = excerpt is not first and excerpt.shape[-1] == 1 and np.isin(pictures.values_of(excerpt), (0, 1)).all()
    return excerpt.form is Form.MASK or bool(is_binary)


def _shown(rows: Sequence[Sequence[Excerpt]]) -> list[ShownSample]:
    names = {each.name for row in rows for each in row if each.form is Form.IMAGE and _is_picture(each)}
    ranges = {
        name: pictures.range_of([each for row in rows for each in row if each.name == name and _is_picture(each)])
        for name in names
    }
    return [ShownSample(_fields(row, ranges)) for row in rows]


def _fields(row: Sequence[Excerpt], ranges: dict[str, pictures.Range]) -> list[ShownField]:
    drawn = sorted(filter(_is_picture, row), key=lambda each: each.form is Form.MASK)
    masks = [each for each in drawn if _is_mask(each, drawn[0])]
    images = [each for each in drawn if each not in masks]
    boxes = next(filter(pictures.are_boxes, row), None) if images else None
    # Four numbers may as well be the scores of four classes.
    boxes = boxes if boxes and (len(boxes.shape) == 2 or "box" in boxes.name) else None
    found = []
    for image in (images or masks)[:_MAX_PICTURES]:
        over = (masks[0] if masks else None, boxes) if images and image is images[0] else (None, None)
        name = " with ".join(field_name(each.name) for each in (image, *over) if each)
        found.append(ShownField(name, jpeg=pictures.picture(image, ranges[image.name] if images else None, *over)))
    return found + [
        ShownField(field_name(each.name), _pieces(each)) for each in row if not _is_picture(each) and each is not boxes
    ]


def _pieces(excerpt: Excerpt) -> list[Piece]:
    if excerpt.pieces:
        return [Piece(*each) for each in excerpt.pieces]
    numbers = np.frombuffer(excerpt.values, np.float32)
    listed = " ".join(
        f"{number:.0f}" if number.is_integer() else f"{number:.3g}" for number in numbers[:_SHOWN_NUMBERS].tolist()
    )
    return [Piece(listed + (" ..." if len(numbers) > _SHOWN_NUMBERS else ""))]
