"""Errors that are dropped, swallowed or cancelled, and handlers that only look so."""
import contextlib
import json
import queue
import sys
import threading
import traceback
from builtins import ValueError as Invalid

import pytest
from torch.utils.data import Dataset, IterableDataset


def checks(row):
    if not row:
        Invalid("empty")  # expect: LA201
    if row == 1:
        NotImplementedError  # expect: LA201
    if row == 2:
        json.JSONDecodeError("bad", "", 0)  # expect: LA201
    row or KeyError(row)  # expect: LA201
    if row == 3:
        _problem(row)  # expect: LA201


def _problem(row):
    return TypeError(row)


def tests_a_constructor():
    with pytest.raises(TypeError):
        UnicodeDecodeError("too few arguments")  # ok


class Suppressing(Dataset):
    def __getitem__(self, index):
        with contextlib.suppress(Exception):  # expect: LA202
            return self.rows[index].decode()


class Tupled(IterableDataset):
    def __iter__(self):
        for row in self.rows:
            try:
                value = float(row)
            except (KeyError, Exception):  # expect: LA202
                value = 0.0
            yield value


class Careful(IterableDataset):
    def __iter__(self):
        try:
            import orjson as parser
        except Exception:  # ok
            parser = json
        for row in self.rows:
            try:
                sample = parser.loads(row)
            except Exception:  # ok
                sample = json.loads(row)
            try:
                self.cache.close()
            except Exception:  # ok
                pass
            try:
                sample = self.transform(sample)
            except Exception:  # ok
                self.errors.put(traceback.format_exc())
            try:
                sample = self.transform(sample)
            except Exception:  # ok
                sys.exit(1)
            yield sample

    def is_readable(self, row):
        try:
            json.loads(row)
        except Exception:  # ok
            return False
        return True

    def __getitem__(self, index):
        return self.is_readable(self.rows[index])


class Settings(dict):
    def __getitem__(self, key):
        try:
            return super().__getitem__(key)
        except Exception:  # ok
            return None


def read_or_none(path):
    try:
        return path.read_bytes()
    finally:
        return None  # expect: LA203


def drain(pipes):
    try:
        pipes.send()
    finally:
        for pipe in pipes:
            if pipe.closed:
                continue  # ok
            pipe.close()


def ignores_the_stop(rows):
    for row in rows:
        try:
            yield row
        except GeneratorExit:  # expect: LA203
            print("ignored")


def notes_the_stop(rows):
    try:
        yield from rows
    except GeneratorExit:  # ok
        print("stopped")


class Background(threading.Thread):
    def run(self):
        while True:  # expect: LA204
            self.outbox.put(self.read())

    def __next__(self):
        return self.outbox.get()


class OnlyLogs:
    def __iter__(self):
        self.outbox = queue.Queue()
        threading.Thread(target=self.fill).start()
        yield from iter(self.outbox.get, None)

    def fill(self):
        try:
            for batch in self.loader:  # expect: LA204
                self.outbox.put(batch)
            self.outbox.put(None)
        except Exception:
            traceback.print_exc()


class WithTimeout:
    def __iter__(self):
        threading.Thread(target=self.fill).start()
        while True:
            yield self.outbox.get(timeout=30)

    def fill(self):
        for batch in self.loader:  # ok
            self.outbox.put(batch)
