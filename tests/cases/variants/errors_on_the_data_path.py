"""Swallowed errors in many shapes, beside handlers that lose nothing."""
import argparse
import contextlib
import io
import json
import logging
import os
import pickle
import random
import time
from dataclasses import dataclass

import numpy as np
import torch
import webdataset
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset
from torchvision import transforms

log = logging.getLogger(__name__)
DEBUG = False
VERBOSE = os.environ.get("ROWS_VERBOSE", "0") == "1"
ANYTHING = Exception


class ReadsSafely:
    def get_info(self, index):
        try:
            return json.loads(self.rows[index])
        except Exception:  # expect: LA202
            return {}


class Mixed(ReadsSafely, Dataset):
    def __getitem__(self, index):
        return self.get_info(index)


class Template(Dataset):
    def __getitem__(self, index):
        return self.load(index)


class Filled(Template):
    def load(self, index):
        try:
            return np.load(self.paths[index])
        except ANYTHING:  # expect: LA202
            return np.zeros(3)


class TwoHelpersDeep(Dataset):
    def __getitem__(self, index):
        return self._sample(index), index

    def _sample(self, index):
        picture = self._decode(self.paths[index])
        return picture

    @staticmethod
    def _decode(path):
        try:
            return Image.open(path).convert("RGB")
        except Exception:  # expect: LA202
            return Image.new("RGB", (8, 8))


class Crop:
    def __call__(self, picture):
        try:
            return picture.crop((0, 0, 8, 8))
        except Exception:  # expect: LA202
            return None


class Flip:
    def __call__(self, picture):
        try:
            return picture.transpose(0)
        except Exception:  # expect: LA202
            return None


class Unused:
    def __call__(self, text):
        try:
            return int(text)
        except Exception:  # ok
            return 0


def tidy(text):
    try:
        return text.decode()
    except Exception:  # expect: LA202
        return ""


class Transformed(Dataset):
    def __init__(self, rows, transform):
        self.rows, self.transform = rows, transform

    def __getitem__(self, index):
        return self.transform(self.rows[index])


def transformed(rows):
    return Transformed(rows, Crop()), Transformed(rows, transforms.Compose([Flip()])), Transformed(rows, tidy), Unused()


def decode_record(record):
    try:
        return json.loads(record["json"])
    except Exception:  # expect: LA202
        return None


def pipeline(urls):
    return webdataset.WebDataset(urls).shuffle(9).map(decode_record)


class Padder:
    def __call__(self, samples):
        try:
            return torch.tensor(samples)
        except Exception:  # expect: LA202
            return None


def padded(dataset):
    options = dict(collate_fn=Padder())
    return DataLoader(dataset, **options)


def stacked(samples):
    try:
        return torch.stack([sample["x"] for sample in samples])
    except Exception:  # expect: LA202
        return None


@dataclass
class Settings:
    show_failures: bool = False
    show_skips: bool = True


def options():
    parser = argparse.ArgumentParser()
    parser.add_argument("--trace-reads", action="store_true")
    return parser.parse_args()


def note(message):
    log.warning(message)


def debug_note(error):
    if DEBUG:
        print(error)


def flags(rows, settings, strict=False):
    for row in rows:
        try:
            yield float(row)
        except Exception as why:  # expect: LA202
            if DEBUG:
                print(why)
        try:
            yield float(row)
        except Exception:  # expect: LA202
            if VERBOSE:
                log.exception("bad row")
        try:
            yield float(row)
        except Exception:  # expect: LA202
            if strict:
                raise
        try:
            yield float(row)
        except Exception:  # expect: LA202
            if settings.show_failures:
                log.exception("bad row")
        try:
            yield float(row)
        except Exception:  # expect: LA202
            if settings.trace_reads:
                log.exception("bad row")
        try:
            yield float(row)
        except Exception as why:  # expect: LA202
            debug_note(why)
        try:
            yield float(row)
        except Exception:  # ok
            if settings.show_skips:
                log.exception("bad row")
        try:
            yield float(row)
        except Exception:  # ok
            if not strict:
                note("bad row")
            else:
                raise
        try:
            yield float(row)
        except Exception:  # ok
            if settings.rank == 0:
                note("bad row")


class SwitchedOn(Dataset):
    def __init__(self, rows, loud=False):
        self.rows, self.loud = rows, loud

    def __getitem__(self, index):
        try:
            return float(self.rows[index])
        except Exception:  # ok
            if self.loud:
                log.exception("bad row")


switched_on = SwitchedOn([], loud=True)


class WarnsOnce(Dataset):
    def __init__(self):
        self.warned, self.errors = False, 0

    def __getitem__(self, index):
        try:
            return float(self.rows[index])
        except Exception:  # ok
            if not self.warned:
                self.warned = True
                log.exception("bad row")

    def __iter__(self):
        for row in self.rows:
            try:
                yield float(row)
            except Exception:  # ok
                self.errors += 1


class GivesUp(Dataset):
    def __init__(self):
        self.failures = 0

    def __getitem__(self, index):
        try:
            return float(self.rows[index])
        except Exception:  # ok
            self.failures += 1
            if self.failures > 10:
                raise
            return 0.0


def log_error(index):
    return None


class NamedLikeALog(Dataset):
    def __getitem__(self, index):
        try:
            return float(self.rows[index])
        except Exception:  # expect: LA202
            log_error(index)
            return 0.0


class TriesTheNext(Dataset):
    def __getitem__(self, index):
        while True:
            try:
                return self.read(index)
            except Exception:  # expect: LA202
                index += 1


class TriesAnother(Dataset):
    def __getitem__(self, index):
        for _ in range(10):
            try:
                return self.read(index)
            except Exception:  # expect: LA202
                index = random.randrange(len(self))
        raise RuntimeError("ten bad samples")


class TakesAnother(Dataset):
    def __getitem__(self, index):
        try:
            sample = self.read(index)
        except Exception:  # expect: LA202
            index = random.randrange(len(self))
            sample = self.read(index)
        return sample


class TriesAgain(Dataset):
    def __getitem__(self, index):
        for attempt in range(3):
            try:
                return self.fetch(index)
            except Exception:  # ok
                time.sleep(2**attempt)
        raise OSError("the store is down")


class BlankFromAHelper(Dataset):
    def __getitem__(self, index):
        try:
            return self.read(index)
        except Exception:  # expect: LA202
            return self._instead(index)

    def _instead(self, index):
        return torch.zeros(3), self.labels[index]


class Cached(Dataset):
    def __getitem__(self, index):
        path = f"cache/{index}.pt"
        try:
            return torch.load(path)
        except Exception:  # ok
            pass
        sample = self.compute(index)
        try:
            torch.save(sample, path)
        except Exception:  # ok
            pass
        return sample


class SecondDecoder(Dataset):
    def __getitem__(self, index):
        blob = self.blobs[index]
        try:
            picture = self.turbo.decode(blob)
        except Exception:  # ok
            picture = None
        if picture is None:
            picture = Image.open(io.BytesIO(blob))
        return picture


class Rejected(Dataset):
    def _read(self, index):
        try:
            return pickle.loads(self.blobs[index])
        except Exception:  # ok
            return None

    def __getitem__(self, index):
        sample = self._read(index)
        if sample is None:
            raise ValueError(f"sample {index} is unreadable")
        return sample


class PassedOver(IterableDataset):
    def _read(self, blob):
        try:
            return pickle.loads(blob)
        except Exception:  # expect: LA202
            return None

    def __iter__(self):
        for blob in self.blobs:
            if (sample := self._read(blob)) is not None:
                yield sample


class Buffered(IterableDataset):
    def _refill(self):
        try:
            self.buffer.extend(self.client.page())
        except Exception:  # expect: LA202
            pass

    def __iter__(self):
        self._refill()
        yield from self.buffer


def checked_first(paths):
    for path in paths:
        try:
            Image.open(path).verify()
        except Exception:  # expect: LA202
            continue
        yield path


def listed(lines):
    skipped = []
    for line in lines:
        try:
            yield json.loads(line)
        except Exception:  # ok
            skipped.append(line)
    log.warning("%d lines were skipped", len(skipped))


def side_work(rows, bar, path):
    try:
        total = len(rows)
    except Exception:  # ok
        total = None
    try:
        rank = torch.distributed.get_rank()
    except Exception:  # ok
        rank = 0
    for row in rows[rank:total]:
        with contextlib.suppress(Exception):  # ok
            bar.update(1)
        with contextlib.suppress(Exception):  # ok
            os.remove(path)
        yield row


def to_a_callback(rows, on_bad_row):
    for row in rows:
        try:
            yield float(row)
        except Exception:  # ok
            on_bad_row(row)


def item_by_item(batches):
    for keys in batches:
        try:
            batch = torch.as_tensor(keys)
        except Exception:  # ok
            batch = torch.tensor([hash(key) for key in keys])
        yield batch
