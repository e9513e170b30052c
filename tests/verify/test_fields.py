"""What a report says of the batches, and what it shows of them."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from loadaudit.auditor.verify.contents import pictures
from loadaudit.runtime.contents.forms import form_of
from loadaudit.runtime.events.contents import Excerpt, Form
from tests.verify.forked import verify_factory

MIXED = """
import os, random, torch
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset
class Tokenizer:
    def encode(self, text): ...
    def decode(self, tokens):
        return " ".join("<script>" if token == 7 else f"w{token}" for token in tokens)
TOKENIZER = Tokenizer()
def sample(number):
    length = 12 if number % 2 else 20
    ids = torch.arange(20).roll(number % 5).add(1) * (torch.arange(20) < length)
    return {
        "image": torch.tensor([0.0, 1.0, 2.0]).view(3, 1, 1) + torch.arange(64).view(8, 8) % 2,
        "input_ids": ids,
        "labels": ids.masked_fill((torch.arange(20) < 8) | (ids == 0), -100),
        "label": int(number % 4 == 0),
        "diagnosis": "private words",
    }
def parts():
    return DataLoader(ConcatDataset([[sample(n) for n in range(count)] for count in (96, 32)]), 8, shuffle=True)
def lines(path):
    with open(path) as file:
        yield from file
class Mixture(IterableDataset):
    def __iter__(self):
        web, code = lines("web.txt"), lines("code.txt")
        for number in range(400):
            yield next(code if number % 5 == 0 else web)
def mixture():
    return DataLoader(Mixture(), 8)
"""


def test_each_field_has_its_figures_and_no_contents(work):
    work.write("data.py", MIXED)
    outcome = verify_factory("data.py:parts")
    (loader,) = outcome.report["loaders"]
    image, tokens, labels, label, _ = loader["fields"]
    assert (image["form"], image["shape"], image["mean"], image["std"]) == (
        "image",
        [3, 8, 8],
        [0.5, 1.5, 2.5],
        [0.5] * 3,
    )
    assert (tokens["lengths"]["min"], tokens["lengths"]["max"]) == (12, 20)
    assert (tokens["lengths"]["padding"], tokens["lengths"]["at_limit"]) == pytest.approx((0.2, 0.5), abs=0.03)
    assert labels["targets"] == pytest.approx(0.5, abs=0.03)
    assert label["classes"] == pytest.approx({"0": 0.75, "1": 0.25}, abs=0.03)
    assert [each["share"] for each in loader["sources"]] == [0.75, 0.25]
    assert loader["preview"] is None and "private" not in json.dumps(outcome.report)


@pytest.mark.slow
def test_a_stream_gives_the_real_share_of_each_file(work):
    work.write("data.py", MIXED)
    for name in "web", "code":
        work.write(f"{name}.txt", "".join(f"{name} {number}\n" for number in range(400)))
    sources = verify_factory("data.py:mixture").report["loaders"][0]["sources"]
    assert {each["name"]: each["share"] for each in sources} == pytest.approx(
        {"web.txt": 0.8, "code.txt": 0.2}, abs=0.02
    )


def test_the_page_shows_a_batch_and_its_text_stays_text(work):
    work.write("data.py", MIXED)
    report = verify_factory("data.py:parts", shows_samples=True).report
    image, tokens, *_ = report["loaders"][0]["preview"]["batch"][0]["fields"]
    assert Image.open(io.BytesIO(base64.b64decode(image["jpeg"]))).size == (pictures.SIDE, pictures.SIDE)
    assert [(len(each["text"].split()), each["is_target"]) for each in tokens["pieces"][:1]] == [(8, False)]
    work.write("run.json", json.dumps(report))
    page = work.run("report", "run.json", "--format", "html").stdout
    assert "<mark>" in page and "&lt;script&gt;" in page and "<script" not in page and "data:image/jpeg" in page


def excerpt(values, form=Form.IMAGE):
    size = list(values.shape[:2]) if values.ndim == 3 else []
    return Excerpt("", form, list(values.shape), values.astype("float32").tobytes(), size)


def drawn(image, **over):
    jpeg = pictures.picture(excerpt(image), pictures.range_of([excerpt(image)]), **over)
    return np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)


@pytest.mark.parametrize(
    ("mean", "deviation"), [(0, 1), (0, 1 / 255), (0.5, 0.5), ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
def test_a_normalisation_is_undone(mean, deviation):
    image = np.zeros((16, 16, 3))
    image[:, 8:] = 1.0, 0.5, 0.25
    assert drawn((image - mean) / deviation)[80, 120] == pytest.approx([255, 128, 64], abs=4)


def test_masks_and_boxes_are_drawn_where_they_lie():
    image, mask = np.zeros((16, 16, 3)), np.zeros((16, 16, 1))
    mask[:8, :8] = 1
    pixels = drawn(image, mask=excerpt(mask, Form.MASK), boxes=excerpt(np.array([[10, 10, 14, 14]]), Form.ARRAY))
    assert pixels[40, 40, 0] > 80 and pixels[100, 120, 0] > 200 and pixels[40, 120].max() < 10 > pixels[120, 120].max()


@pytest.mark.parametrize(
    ("shape", "dtype", "highest", "form"),
    [
        ((3, 32, 48), "float32", 1, Form.IMAGE),
        ((32, 48, 3), "uint8", 256, Form.IMAGE),
        ((28, 28), "uint8", 256, Form.IMAGE),
        ((1, 20, 32, 32), "float32", 1, Form.IMAGE),
        ((32, 32), "int64", 21, Form.MASK),
        ((96, 12), "float32", 1, Form.ARRAY),
        ((64,), "int64", 500, Form.TOKENS),
        ((64,), "int64", 2, Form.MASK),
        ((), "int64", 10, Form.INTEGER),
    ],
)
def test_a_field_is_known_by_its_values(shape, dtype, highest, form):
    assert form_of(np.random.default_rng(0).uniform(0, highest, (4, *shape)).astype(dtype)) is form
