"""How far the devices lag behind the host, told by events in their queues. Placing an event makes nothing wait."""

from __future__ import annotations

from time import perf_counter
from typing import Any, NamedTuple

from .devices import Device, devices_in_use, synchronize


class Marker(NamedTuple):
    """A point in the program. A device reaches it when it has done the work that was queued before."""

    placed_at: float
    events: list[Any]
    """One for each of the clock's devices."""


class DeviceClock:
    """Serves one stretch of work, which starts with empty queues and ends with `drain`."""

    def __init__(self) -> None:
        synchronize()
        self._devices: list[Device] = []
        self._find_devices()
        self._drained = Marker(0.0, [])

    def _find_devices(self) -> None:
        self._devices = [each for each in devices_in_use() if hasattr(each.module, "Event")]

    def place_marker(self) -> Marker:
        events = []
        if not self._devices:
            self._find_devices()  # The first step may be the first to use one.
        for device in self._devices:
            event = device.module.Event(enable_timing=True)
            event.record(device.module.current_stream(device.number))
            events.append(event)
        return Marker(perf_counter(), events)  # Not earlier: recording waits where the queue is full.

    def drain(self) -> float:
        """Wait for the devices. Returns the seconds of queued work that no marker can show, as on another stream."""
        last = self.place_marker()
        synchronize()
        # Events give only the time between two. These are reached at once, which ties the others to the host's clock.
        now = perf_counter()
        self._drained = Marker(now, self.place_marker().events)
        for event in self._drained.events:
            event.synchronize()
        return self._drained.placed_at - last.placed_at - self.lag_at(last)

    def lag_at(self, marker: Marker) -> float:
        """The seconds from placing a marker until the last device reached it. Call `drain` first."""
        reached = marker.placed_at
        for event, drained in zip(marker.events, self._drained.events, strict=False):
            reached = max(reached, self._drained.placed_at - event.elapsed_time(drained) / 1000)
        return reached - marker.placed_at
