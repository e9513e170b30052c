"""Exceptions that are built and not raised, whatever their classes are called."""
import warnings

import requests
import torchmetrics


class bad_split(KeyError):
    pass


class Outcome:
    pass


class LookupFailedError:
    pass


def dropped(name):
    if not name:
        bad_split(name)  # expect: LA201
    LookupFailedError()  # ok
    assert name, bad_split(name)  # ok
    assert bad_split(name)  # expect: LA201


class Reader:
    def _missing(self, key):
        return KeyError(key)  # ok

    def read(self, key):
        if key is None:
            self._missing(key)  # expect: LA201
        if not key:
            raise self._missing(key)

    def size(self):
        return NotImplementedError()  # expect: LA201

    def __eq__(self, other):
        return NotImplemented  # ok


def parse(text):
    if not text:
        return ValueError("empty")  # ok
    return int(text)


def parse_all(texts):
    results = [parse(text) for text in texts]
    return [each for each in results if not isinstance(each, Exception)]


def build(kind):
    if kind == "plain":
        made = Outcome()
    else:
        return bad_split(kind)  # expect: LA201
    return made


def translate(error):
    if error.code == 404:
        return FileNotFoundError(error)  # ok
    return error


def problem_with(row):
    if not row:
        return ValueError("empty")  # ok
    return None


def class_for(code):
    if code == 404:
        return KeyError  # ok
    return OSError  # ok


def declared(text) -> int | ValueError:
    if not text:
        return ValueError("empty")  # ok
    return 1


def shown():
    warnings.warn(DeprecationWarning("old"), stacklevel=2)  # ok


def metric(name):
    if name == "squared":
        return torchmetrics.MeanSquaredError()  # ok
    if name == "remote":
        return requests.HTTPError("no such metric")  # expect: LA201
    return torchmetrics.Accuracy()


class NoMatch(Exception):
    def __bool__(self):
        return False


def match(pattern, text):
    if pattern not in text:
        return NoMatch("it is not there")  # ok
    return text.index(pattern)


def converted(error):
    if error.code == 1:
        return KeyError(error)  # ok
    if error.code == 2:
        return OSError(error)  # ok
    return error.unwrap()
