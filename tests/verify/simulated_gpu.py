"""A simulated clock, and a GPU with one queue that the host runs ahead of."""

from loadaudit.runtime import evaluator
from loadaudit.runtime.passes import epoch
from loadaudit.runtime.timing import device_clock, devices, stopwatch


class Clock:
    """Stands in for time, and for `torch.cuda` from the first `launch` on."""

    def __init__(self, monkeypatch):
        self.now = self.queue_ends = self.other_queue_ends = 1.0
        self.has_launched = False
        self.synchronisations = 0
        for module in (stopwatch, device_clock, epoch, evaluator):
            monkeypatch.setattr(module, "perf_counter", lambda: self.now)
        monkeypatch.setattr(devices, "_initialised", lambda: [("simulated", self)] if self.has_launched else [])

    def work(self, seconds):
        self.now += seconds

    def launch(self, seconds):
        self.has_launched = True
        self.queue_ends = max(self.queue_ends, self.now) + seconds

    def launch_on_another_stream(self, seconds):
        self.has_launched = True
        self.other_queue_ends = max(self.other_queue_ends, self.now) + seconds

    def wait_for_queue(self):
        self.now = max(self.now, self.queue_ends)

    def synchronize(self, number):
        self.now = max(self.now, self.queue_ends, self.other_queue_ends)
        self.synchronisations += 1

    def device_count(self):
        return 1

    def current_stream(self, number):
        return self

    class Event:
        def __init__(self, enable_timing):
            self.clock = self.reached = None

        def record(self, clock):
            self.clock, self.reached = clock, max(clock.now, clock.queue_ends)

        def synchronize(self):
            self.clock.now = max(self.clock.now, self.reached)

        def elapsed_time(self, later):
            assert later.reached <= self.clock.now, "the device is not ready"
            return (later.reached - self.reached) * 1000
