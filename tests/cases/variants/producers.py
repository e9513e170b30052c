"""Threads that fill a queue, and consumers that do or do not notice their death."""
import functools
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, Queue


def retries_for_ever(batches):
    ready = Queue(2)

    def fill():
        for batch in batches:  # expect: LA204
            ready.put(batch)
        ready.put(None)

    threading.Thread(target=fill).start()
    while True:
        try:
            batch = ready.get(timeout=1)
        except Empty:
            continue
        if batch is None:
            return
        yield batch


def watches(batches):
    ready = Queue(2)

    def fill():
        for batch in batches:  # ok
            ready.put(batch)

    thread = threading.Thread(target=fill)
    thread.start()
    while True:
        try:
            yield ready.get(timeout=1)
        except Empty:
            if not thread.is_alive():
                return


def flag_set_only_at_the_end(batches):
    ready, done = Queue(2), threading.Event()

    def fill():
        for batch in batches:  # expect: LA204
            ready.put(batch)
        done.set()

    threading.Thread(target=fill).start()
    while not done.is_set() or not ready.empty():
        try:
            yield ready.get(timeout=1)
        except Empty:
            pass


def flag_set_in_finally(batches):
    ready, done = Queue(2), threading.Event()

    def fill():
        try:
            for batch in batches:  # ok
                ready.put(batch)
        finally:
            done.set()

    threading.Thread(target=fill).start()
    while not done.is_set() or not ready.empty():
        try:
            yield ready.get(timeout=1)
        except Empty:
            pass


def has_a_deadline(batches):
    ready = Queue(2)

    def fill():
        for batch in batches:  # ok
            ready.put(batch)

    threading.Thread(target=fill).start()
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            yield ready.get(timeout=1)
        except Empty:
            pass


def _fill(batches, outbox):
    for batch in batches:  # expect: LA204
        outbox.put(batch)


def _fill_by_keyword(batches, outbox):
    for batch in batches:  # expect: LA204
        outbox.put(batch)


def _fill_in_a_pool(batches, outbox):
    for batch in batches:  # expect: LA204
        outbox.put(batch)


def _fill_from_a_lambda(batches, outbox):
    for batch in batches:  # expect: LA204
        outbox.put(batch)


def _drain(inbox):
    while True:
        yield inbox.get()


def started_in_four_ways(batches):
    first, second, third, fourth = Queue(), Queue(), Queue(), Queue()
    threading.Thread(target=functools.partial(_fill, batches, first)).start()
    threading.Thread(target=_fill_by_keyword, kwargs={"batches": batches, "outbox": second}).start()
    ThreadPoolExecutor(1).submit(_fill_in_a_pool, batches, third)
    threading.Thread(target=lambda: _fill_from_a_lambda(batches, fourth)).start()
    return _drain(first), _drain(second), _drain(third), _drain(fourth)


class Prefetcher:
    def __init__(self, batches):
        self.batches, self.ready = batches, queue.Queue(2)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        self._produce()
        self._offer(None)

    def _produce(self):
        for batch in self.batches:  # expect: LA204
            self._offer(batch)

    def _offer(self, batch):
        self.ready.put(batch)


class Batches(Prefetcher):
    def __next__(self):
        return self.ready.get()


class GuardedAbove:
    def __init__(self, batches):
        self.batches, self.ready = batches, queue.Queue(2)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        try:
            self._produce()
        except Exception as why:
            self._offer(why)

    def _produce(self):
        for batch in self.batches:  # ok
            self._offer(batch)

    def _offer(self, batch):
        self.ready.put(batch)

    def __next__(self):
        return self.ready.get()


class ErrorOnAnotherQueue:
    def __init__(self, batches):
        self.batches, self.ready, self.errors = batches, queue.Queue(2), queue.Queue()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        try:
            for batch in self.batches:  # expect: LA204
                self.ready.put(batch)
        except Exception as why:
            self.errors.put(why)

    def __next__(self):
        return self.ready.get()


class KeepsGoing:
    def __init__(self, draw):
        self.draw, self.ready = draw, queue.Queue(2)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        while True:  # ok
            try:
                self.ready.put(self.draw())
            except Exception as why:
                print(why)

    def __next__(self):
        return self.ready.get()


def in_one_thread(batches):
    ready = Queue()
    for batch in batches:  # ok
        ready.put(batch)
    return ready.get()


def asks_a_callback(batches, check_thread):
    ready = Queue(2)

    def fill():
        for batch in batches:  # ok
            ready.put(batch)

    threading.Thread(target=fill).start()
    while True:
        check_thread()
        try:
            yield ready.get(timeout=1)
        except Empty:
            pass
