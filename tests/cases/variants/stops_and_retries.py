"""Errors that end an epoch in silence, and retries that never end."""
import contextlib
import itertools
import logging
import queue
import random
import threading
import time

from torch.utils.data import DataLoader, Dataset

log = logging.getLogger(__name__)


def _checked(row):
    if not row:
        raise StopIteration("an empty row")  # expect: LA205
    return row


class ThroughHelper(Dataset):
    def __getitem__(self, index):
        return _checked(self.rows[index])


def _first_word(row):
    if not row:
        raise StopIteration  # ok
    return row[0]


class Catches(Dataset):
    def __getitem__(self, index):
        try:
            return _first_word(self.rows[index])
        except StopIteration as error:
            raise ValueError(index) from error


class PastTheEnd(Dataset):
    def __getitem__(self, index):
        if index >= len(self.rows):
            raise StopIteration  # ok
        return self.rows[index]


class RaisesAgain(Dataset):
    def __getitem__(self, index):
        try:
            return next(self.rows)
        except StopIteration:
            log.info("no more rows")
            raise  # expect: LA205


class NoDataset:
    def __getitem__(self, index):
        if not self.rows[index]:
            raise StopIteration  # ok
        return self.rows[index]


class UntilItWorks(Dataset):
    def __getitem__(self, index):
        sample = None
        while sample is None:  # expect: LA206
            try:
                sample = self.read(index)
            except Exception as error:
                log.warning("%s", error)
                index = (index + 1) % len(self)
        return sample


class CountsForTheLog(Dataset):
    def __getitem__(self, index):
        return self._fetch(index)

    def _fetch(self, index):
        for attempt in itertools.count():  # expect: LA206
            try:
                sample = self.read(index)
                break
            except Exception as error:
                print(attempt, error)
                time.sleep(1)
        return sample


class CountsInTheTest(Dataset):
    def __getitem__(self, index):
        sample, tries = None, 0
        while sample is None and tries < 5:  # ok
            try:
                sample = self.read(index)
            except Exception:
                log.exception("unreadable")
                tries += 1
        return sample


class CountsAtTheTop(Dataset):
    def __getitem__(self, index):
        failed = []
        while True:  # ok
            assert len(failed) < 5
            try:
                return self.read(index)
            except Exception:
                log.exception("unreadable")
                failed.append(index)
                index = random.randrange(len(self))


class WatchesTheClock(Dataset):
    def __getitem__(self, index):
        deadline = time.monotonic() + 60
        while True:  # ok
            try:
                return self.read(index)
            except Exception:
                log.exception("unreadable")
            if time.monotonic() > deadline:
                raise TimeoutError(index)


class AsksAHelper(Dataset):
    def _failed(self):
        self.failures += 1
        if self.failures > 9:
            raise OSError("too many")

    def __getitem__(self, index):
        while True:  # ok
            try:
                return self.read(index)
            except Exception:
                log.exception("unreadable")
                self._failed()


class OnlyForTimeouts(Dataset):
    def __getitem__(self, index):
        while True:  # ok
            try:
                return self.read(index)
            except TimeoutError:
                log.exception("slow")


def connect(address, dial):
    while True:  # ok
        try:
            return dial(address)
        except Exception:
            log.exception("not up yet")


def logs_the_new_epoch(batches, order, net):
    running = iter(batches)
    for step in range(999):
        try:
            batch = next(running)
        except:  # expect: LA202
            log.info("a new epoch")
            order.set_epoch(step)
            running = iter(batches)
            batch = next(running)
        net(batch).backward()


def logs_the_error(batches, net):
    running = iter(batches)
    for _ in range(999):
        try:
            batch = next(running)
        except Exception as error:  # ok
            log.warning("starting again after %r", error)
            running = iter(batches)
            batch = next(running)
        net(batch).backward()


def stops_at_any_error(rows, net):
    running = iter(DataLoader(rows))
    while True:
        try:
            batch = next(running)
        except Exception:  # expect: LA202
            break
        net(batch).backward()


class Trainer:
    def _again(self):
        self.running = iter(self.batches)

    def step(self):
        try:
            batch = self.running.next()
        except Exception:  # expect: LA202
            self._again()
            batch = self.running.next()
        self.net(batch).backward()


def device_of(net):
    weights = net.parameters()
    with contextlib.suppress(Exception):  # ok
        print(next(weights).device)


def called_back_by_lambda(table):
    outbox = queue.Queue(8)

    def scan():
        table.visit(lambda row: outbox.put(row))  # expect: LA204
        outbox.put(None)

    threading.Thread(target=scan).start()
    yield from iter(outbox.get, None)


def called_back_by_function(table):
    outbox = queue.Queue(8)

    def scan():
        def take(row):
            outbox.put(row)

        table.visit(take)  # expect: LA204
        outbox.put(None)

    threading.Thread(target=scan).start()
    yield from iter(outbox.get, None)


def called_back_with_care(table):
    outbox = queue.Queue(8)

    def scan():
        try:
            table.visit(outbox.put)  # ok
        finally:
            outbox.put(None)

    threading.Thread(target=scan).start()
    yield from iter(outbox.get, None)
