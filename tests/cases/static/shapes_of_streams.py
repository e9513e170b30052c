"""Streams that are held, dropped or shared, and ones that are handled well."""
import contextlib
import csv
import gzip
import io
import json
import os
import zipfile
from gzip import open as unzip
from itertools import tee

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset
from torch.utils.data.datapipes.iter import FileLister
from tqdm import tqdm


def _open_shard(path):
    return gzip.open(path) if path.endswith(".gz") else open(path)


def through_helper(path):
    shard = _open_shard(path)  # expect: LA301
    yield from shard


def through_alias(path):
    for line in unzip(path):  # expect: LA301
        yield line


def inside_a_reader(path):
    rows = csv.DictReader(open(path))  # expect: LA301
    for row in rows:
        yield row


def inside_a_wrapper(path):
    yield from io.TextIOWrapper(gzip.GzipFile(fileobj=open(path, "rb")))  # expect: LA301


def from_a_path(path):
    stream = path.open()  # expect: LA301
    yield stream.readline()
    stream.close()


def raw(path):
    descriptor = os.open(path, os.O_RDONLY)  # expect: LA301
    while block := os.read(descriptor, 64):
        yield block
    os.close(descriptor)


def raw_fixed(path):
    descriptor = os.open(path, os.O_RDONLY)  # ok
    try:
        while block := os.read(descriptor, 64):
            yield block
    finally:
        os.close(descriptor)


def video(path):
    capture = cv2.VideoCapture(path)  # expect: LA301
    while capture.grab():
        yield capture.retrieve()
    capture.release()


async def asynchronous(path):
    stream = open(path)  # expect: LA301
    for line in stream:
        yield line
    stream.close()


@contextlib.contextmanager
def lent(path):
    stream = open(path)  # expect: LA301
    yield stream
    stream.close()


def loaded_whole(path):
    for row in json.load(open(path)):  # ok
        yield row


def in_memory(blob):
    archive = zipfile.ZipFile(io.BytesIO(blob))  # ok
    yield from archive.namelist()


def closed_if_opened(path):
    stream = None
    try:
        stream = open(path)  # ok
        yield from stream
    finally:
        if stream is not None:
            stream.close()


def closed_by_a_stack(path):
    with contextlib.ExitStack() as stack:
        stream = open(path)  # ok
        stack.callback(stream.close)
        yield from stream


def handed_over(path):
    stream = open(path)  # ok
    yield dict(path=path, stream=stream)


def with_a_bar(rows):
    bar = tqdm(rows)
    for row in bar:
        yield row
    bar.close()  # ok


def shadowed(path, open):
    stream = open(path)  # ok
    yield stream.name


def filtered(root):
    return FileLister(root).open_files().filter(lambda item: item[0].endswith(".png"))  # expect: LA302


def filtered_first(root):
    return FileLister(root).filter(lambda path: path.endswith(".png")).open_files()  # ok


def comprehension(paths):
    streams = (open(path, "rb") for path in paths)
    return [stream for stream in streams if stream.peek(1)]  # expect: LA302


def _opened(paths):
    for path in paths:
        yield path, open(path, "rb")


def skips_upstream(paths):
    for path, stream in _opened(paths):
        if path.endswith(".txt"):
            continue  # expect: LA302
        yield stream


def teed(paths):
    return tee(_opened(paths))  # expect: LA304


def forked_after_shuffle(root):
    return FileLister(root).open_files().shuffle().fork(2)  # expect: LA304


class Evicting:
    def handle(self, path):
        if len(self.handles) > 8:
            self.handles.popitem()  # expect: LA302
        self.handles[path] = open(path)
        return self.handles[path]

    def forget(self, path):
        self.handles.pop(path).close()  # ok


class Zipped(Dataset):
    def __init__(self, path, logs):
        self._connect(path)
        self.parts = [open(each, "rb") for each in logs]  # expect: LA303
        self.log = open("reads.log", "a")  # ok
        self.rows = np.memmap(path)  # ok

    def _connect(self, path):
        archive = zipfile.ZipFile(path)  # expect: LA303
        self.archive = archive

    def __getitem__(self, index):
        print(index, file=self.log)
        return self._read(index), self.parts[0].read(4), self.rows[index]

    def _read(self, index):
        return self.archive.read(str(index))


class Positioned(Dataset):
    def __init__(self, path):
        self.descriptor = os.open(path, os.O_RDONLY)  # ok

    def __getitem__(self, index):
        return os.pread(self.descriptor, 4, index * 4)


class InProcess(Dataset):
    def __init__(self, path):
        self.file = open(path)  # ok

    def __getitem__(self, index):
        return self.file.readline()


def in_process(path):
    return DataLoader(InProcess(path), num_workers=0)
