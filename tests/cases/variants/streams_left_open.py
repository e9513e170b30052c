"""Streams that seem to be looked after."""
import contextlib
import functools
import gzip
import io
import os
import socket
import tarfile
import zipfile

import h5py
from torch.utils.data import Dataset


def inside_gzip(path):
    with gzip.open(open(path, "rb")) as lines:  # expect: LA301
        yield from lines


def named_inside_tar(path, store):
    raw = store.open(path)  # expect: LA301
    with tarfile.open(fileobj=raw) as archive:
        for member in archive:
            yield member.name


def inside_text_wrapper(path):
    with io.TextIOWrapper(open(path, "rb")) as lines:  # ok
        yield from lines


def each_in_its_own_with(path):
    with open(path, "rb") as raw, gzip.open(raw) as lines:  # ok
        yield from lines


def on_a_stack(path):
    with contextlib.ExitStack() as stack, gzip.open(stack.enter_context(open(path, "rb"))) as lines:  # ok
        yield from lines


def closed_in_finally(path):
    raw = open(path, "rb")  # ok
    try:
        with gzip.open(raw) as lines:
            yield from lines
    finally:
        raw.close()


class Counts:
    def __init__(self, source):
        self.source = source

    def __enter__(self):
        return self.source

    def __exit__(self, *error):
        print("done")


class Closes(Counts):
    def __exit__(self, *error):
        self.source.close()


def inside_own_wrapper(path):
    with Counts(open(path)) as lines:  # expect: LA301
        yield from lines


def inside_closing_wrapper(path):
    with Closes(open(path)) as lines:  # ok
        yield from lines


def from_a_careful_helper(path):
    def connect():
        stream = open(path)
        try:
            stream.seek(8)
        except Exception:
            stream.close()
            raise
        return stream

    stream = connect()  # expect: LA301
    try:
        yield from stream
    except Exception:
        stream.close()
        raise


def from_a_helper_with_two_results(path):
    def connect():
        return open(path), os.path.getsize(path)

    stream, size = connect()  # expect: LA301
    yield size
    yield from stream


def opened_by_a_closure(path):
    stream = None

    def connect():
        nonlocal stream
        stream = open(path)

    connect()  # expect: LA301
    try:
        yield from stream
    except Exception:
        stream.close()
        raise


def closed_by_a_closure_on_errors(path):
    stream = open(path)  # expect: LA301

    def finish():
        stream.close()

    try:
        yield from stream
    except Exception:
        finish()
        raise


def closed_by_a_closure_always(path):
    stream = open(path)  # ok

    def finish():
        stream.close()

    try:
        yield from stream
    finally:
        finish()


@contextlib.contextmanager
def lends(path):
    stream = open(path)  # expect: LA301
    yield stream


@contextlib.contextmanager
def lends_unnamed(path, store):
    yield store.open(path)  # expect: LA301


@contextlib.contextmanager
def lends_and_closes(path):
    stream = open(path)  # ok
    try:
        yield stream
    finally:
        stream.close()


@contextlib.contextmanager
def lends_and_gives_back(descriptor):
    connection = socket.socket(fileno=descriptor)  # ok
    try:
        yield connection
    finally:
        connection.detach()


class OpensEarly(Dataset):
    def __init__(self, path):
        self.path, self.store = path, None
        self.count = len(self._store()["rows"])  # expect: LA303

    def _store(self):
        if self.store is None:
            self.store = h5py.File(self.path)
        return self.store

    def __getitem__(self, index):
        return self._store()["rows"][index]


class LetsGo(Dataset):
    def __init__(self, path):
        self.path, self.volume = path, None
        self.count = len(self._volume()["rows"])  # ok
        self.volume = None

    def _volume(self):
        if self.volume is None:
            self.volume = h5py.File(self.path)
        return self.volume

    def __getitem__(self, index):
        return self._volume()["rows"][index]


@functools.lru_cache
def _archive(path):
    return zipfile.ZipFile(path)


class Cached(Dataset):
    def __init__(self, path):
        self.path, self.names = path, _archive(path).namelist()  # expect: LA303

    def __getitem__(self, index):
        return _archive(self.path).read(self.names[index])


BY_PROCESS = {}


def _own_archive(path):
    key = os.getpid(), path
    if key not in BY_PROCESS:
        BY_PROCESS[key] = zipfile.ZipFile(path)
    return BY_PROCESS[key]


class KeyedByProcess(Dataset):
    def __init__(self, path):
        self.path, self.names = path, _own_archive(path).namelist()  # ok

    def __getitem__(self, index):
        return _own_archive(self.path).read(self.names[index])


def _attach(dataset, path):
    dataset.records = open(path, "rb")


class Attached(Dataset):
    def __init__(self, path):
        _attach(self, path)  # expect: LA303

    def __getitem__(self, index):
        self.records.seek(index)
        return self.records.read(8)
