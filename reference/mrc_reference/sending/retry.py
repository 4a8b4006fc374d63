"""A timer for each packet, with linear, exponential or endless retry (§7.4.1, §7.4.2)."""

import heapq

from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.scoreboard import Flight


class Deadlines:
    """Timers for packets. A timer is void once its packet arrives, waits to be sent again, or has been."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Flight]] = []

    def add(self, flight: Flight, time: int) -> None:
        heapq.heappush(self._heap, (time, flight.serial, flight))

    @property
    def next(self) -> int | None:
        while self._heap:
            time, serial, flight = self._heap[0]
            if serial == flight.serial and not (flight.delivered or flight.waiting):
                return time
            heapq.heappop(self._heap)
        return None

    def take_due(self, now: int) -> Flight | None:
        time = self.next
        if time is None or time > now:
            return None
        _, _, flight = heapq.heappop(self._heap)
        return flight


class Retry:
    def __init__(self, qp: QueuePair) -> None:
        self.qp = qp
        self.timers = Deadlines()

    def wait(self, timeouts: int) -> int:
        """Returns the timer's period after so many timeouts in a row (reading R17).

        It stays the same for the linear retries (MRC-7.4.2-1), and then doubles each time (MRC-7.4.2-2).
        """
        attributes = self.qp.attributes
        doublings = max(timeouts - attributes.linear_retries, 0)
        return attributes.wait_ns(doublings)

    def arm(self, flight: Flight, now: int) -> None:
        self.timers.add(flight, now + self.wait(flight.timeouts))

    def exceeded(self, retries: int) -> bool:
        limit = self.qp.attributes.retry_limit  # None means that it retries for ever (MRC-7.4.2-4).
        return limit is not None and retries > limit

    def on_timeout(self, flight: Flight) -> bool:
        """Counts a retry, and returns whether the packet may be sent again."""
        flight.retries += 1
        flight.timeouts += 1
        return not self.exceeded(flight.retries)

    def on_nack(self, flight: Flight) -> bool:
        """Counts a retry, and returns whether the packet may be sent again."""
        flight.retries += 1
        flight.timeouts = 0  # The timer goes back to its base period (MRC-7.4.4-8).
        return not self.exceeded(flight.retries)
