"""Draw a sample's image for the eye, with its mask and its boxes on it."""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from loadaudit.auditor.ledger.table import Array
from loadaudit.runtime.events.contents import Excerpt

SIDE = 160
_COLOURS = np.array(
    [(255, 64, 64), (64, 220, 64), (64, 128, 255), (255, 210, 0), (230, 64, 230), (0, 220, 220), (255, 140, 0)],
    np.uint8,
)
_IGNORED, _IGNORED_COLOUR = (255, -100, -1), (128, 128, 128)
_OPACITY = 0.4
_IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

Range = tuple[Array, Array]
"""The values of black and of white, for each channel."""


def values_of(excerpt: Excerpt) -> Array:
    values = np.nan_to_num(np.frombuffer(excerpt.values, np.float32), posinf=0, neginf=0)
    return values.reshape(excerpt.shape) if excerpt.size else values


def _visible(values: Array) -> Array:
    return values[..., :3] if values.shape[-1] in (3, 4) else values[..., :1]


def range_of(images: Sequence[Excerpt]) -> Range:
    """Undoes a normalisation. One range serves the whole batch, so that a dark image stays dark."""
    channels = _visible(values_of(images[0])).shape[-1]
    visible = [each for image in images if (each := _visible(values_of(image))).shape[-1] == channels]
    pixels = np.concatenate([each.reshape(-1, channels) for each in visible])
    low, high = np.percentile(pixels, [0.5, 99.5], axis=0)
    mean, deviation = _IMAGENET
    known = [(0, 1), (-1, 1), *([(-mean / deviation, (1 - mean) / deviation)] if channels == 3 else []), (0, 255)]
    for black, white in known:
        span = np.subtract(white, black)
        if (
            np.all(low >= black - span / 50)
            and np.all(high <= white + span / 50)
            and np.max((high - low) / span) > 0.25
        ):
            return np.broadcast_to(black, channels), np.broadcast_to(white, channels)
    return np.full(channels, low.min()), np.full(channels, high.max())


def picture(image: Excerpt, shown: Range | None, mask: Excerpt | None = None, boxes: Excerpt | None = None) -> bytes:
    """As a JPEG. With no range, `image` is itself a mask."""
    values = values_of(image)
    scale = SIDE / max(values.shape[:2])
    size = max(round(values.shape[1] * scale), 1), max(round(values.shape[0] * scale), 1)
    if shown is None:
        pixels, mask = np.zeros((*values.shape[:2], 3), np.uint8), image
    else:
        black, white = shown
        levels = (_visible(values)[..., : len(black)] - black) / np.maximum(white - black, 1e-12)
        pixels = (np.broadcast_to(levels, (*values.shape[:2], 3)).clip(0, 1) * 255).astype(np.uint8)
    canvas = Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST)
    if mask:
        canvas = _with_mask(canvas, mask)
    if boxes:
        _draw_boxes(canvas, boxes, image.size)
    file = io.BytesIO()
    canvas.save(file, "JPEG", quality=85, subsampling=0)
    return file.getvalue()


def _with_mask(canvas: Image.Image, mask: Excerpt) -> Image.Image:
    """A tint with a solid outline, so that the image beneath still shows whether the two agree."""
    planes = values_of(mask)
    classes = planes[..., 0] if planes.shape[-1] == 1 else np.where(planes.any(axis=-1), planes.argmax(axis=-1) + 1, 0)
    classes = np.asarray(
        Image.fromarray(classes.round().astype(np.int32)).resize(canvas.size, Image.Resampling.NEAREST)
    )
    colours = np.where(np.isin(classes, _IGNORED)[..., None], _IGNORED_COLOUR, _COLOURS[(classes - 1) % len(_COLOURS)])
    around = np.pad(classes, 2, mode="edge")
    is_edge = np.any(
        [classes != each for each in (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])], axis=0
    )
    opacity = np.where(classes == 0, 0, np.where(is_edge, 1, _OPACITY))[..., None]
    return Image.fromarray((np.asarray(canvas) * (1 - opacity) + colours * opacity).astype(np.uint8))


def are_boxes(excerpt: Excerpt) -> bool:
    return 1 <= len(excerpt.shape) <= 2 and excerpt.shape[-1] == 4 and not excerpt.size and bool(excerpt.values)


def _draw_boxes(canvas: Image.Image, excerpt: Excerpt, size: Sequence[int]) -> None:
    """Corners where they all lie in order. Otherwise a centre if they are shares of the image, and else a corner."""
    boxes = values_of(excerpt).reshape(-1, 4)
    boxes = boxes[(boxes > 0).any(axis=1)]
    is_relative = bool(boxes.max(initial=0) <= 1.5)
    first, second = boxes[:, :2], boxes[:, 2:]
    if not (second > first).all():
        first = first - second / 2 if is_relative else first
        second = first + second
    scale = np.array(canvas.size) / (1 if is_relative else np.array(size[::-1]))
    draw = ImageDraw.Draw(canvas)
    for corner, opposite in zip(first * scale, np.maximum(first, second) * scale, strict=True):
        draw.rectangle([*corner.tolist(), *opposite.tolist()], outline=(255, 210, 0), width=2)
