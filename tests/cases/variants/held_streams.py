"""Streams behind helpers, classes and containers."""
import gzip
import subprocess
import tarfile
from contextlib import ExitStack
from functools import lru_cache, partial

open_text = partial(gzip.open, mode="rt")
OPENERS = {"gz": gzip.open, "txt": open}


def chosen_opener(path):
    opener = gzip.open if path.endswith(".gz") else open
    stream = opener(path)  # expect: LA301
    yield from stream


def opener_from_a_table(path, kind):
    stream = OPENERS[kind](path)  # expect: LA301
    yield from stream


def opener_in_a_partial(path):
    for line in open_text(path):  # expect: LA301
        yield line


@lru_cache
def _shared(path):
    return open(path)


def from_a_cache(path):
    stream = _shared(path)  # ok
    yield stream.readline()


class Opens:
    def _connect(self, path):
        return tarfile.open(path)

    def _kept(self, path):
        archive = tarfile.open(path)
        self.archives.append(archive)
        return archive


class Shards(Opens):
    def __iter__(self):
        for path in self.paths:
            archive = self._connect(path)  # expect: LA301
            yield from archive.getnames()
            archive.close()

    def kept(self, path):
        archive = self._kept(path)  # ok
        yield from archive.getnames()


class Table:
    def __init__(self, path):
        self.file = open(path)

    def __iter__(self):
        return iter(self.file)

    def finish(self):
        self.file.close()


def own_closer(path):
    table = Table(path)  # ok
    try:
        yield from table
    finally:
        table.finish()


def own_closer_skipped(path):
    table = Table(path)  # expect: LA301
    yield from table
    table.finish()


def _dispose(stream):
    stream.close()


def close_enough(stream):
    return stream.tell()


def closed_by_a_helper(path):
    stream = open(path)  # ok
    try:
        yield from stream
    finally:
        _dispose(stream)


def helper_that_only_sounds_like_it(path):
    stream = open(path)  # expect: LA301
    try:
        yield from stream
    finally:
        close_enough(stream)


def in_a_list(paths):
    streams = []
    for path in paths:
        streams.append(open(path))  # expect: LA301
    for lines in zip(*streams):
        yield lines
    for stream in streams:
        stream.close()


def in_a_list_closed(paths):
    streams = [open(path) for path in paths]  # ok
    try:
        yield from zip(*streams)
    finally:
        for stream in streams:
            stream.close()


def in_a_dict_closed(paths):
    streams = {path: open(path) for path in paths}  # ok
    try:
        for path, stream in streams.items():
            yield path, stream.readline()
    finally:
        for _, stream in streams.items():
            stream.close()


def batches_of_streams(paths):
    batch = []
    for path in paths:
        batch.append(open(path))  # ok
        if len(batch) == 4:
            yield batch
            batch = []


def _record(path, stream):
    return {"path": path, "stream": stream}


def handed_over_in_a_record(path):
    stream = open(path)  # ok
    yield _record(path, stream)


def handed_over_by_key(records):
    for record in records:
        record["body"] = open(record["path"])  # ok
        yield record


def piped(command):
    process = subprocess.Popen(command, stdout=subprocess.PIPE)  # expect: LA301
    yield from process.stdout
    process.wait()


def piped_and_ended(command):
    process = subprocess.Popen(command, stdout=subprocess.PIPE)  # ok
    try:
        yield from process.stdout
    finally:
        process.kill()


def on_a_stack(paths):
    with ExitStack() as stack:
        streams = {path: stack.enter_context(open(path)) for path in paths}  # ok
        for stream in streams.values():
            yield stream.readline()
