"""The fabric's simulated clock, and the actions that are scheduled on it."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

_Due = list[tuple[int, int, Callable[..., None], tuple[Any, ...]]]


class EventQueue:
    """Switches and endpoints take turns, each for one link delay, since neither reaches the other sooner.

    A processor is much quicker at one kind of work at a time.
    """

    def __init__(self, link_delay_ns: int) -> None:
        self.now = 0  # of the action that is running
        self._link_delay_ns = link_delay_ns
        self._at_switches: _Due = []
        self._at_endpoints: _Due = []
        self._order = count()

    def at(self, time: int, action: Callable[..., None], *arguments: Any) -> None:
        """Schedules an action at an endpoint."""
        heappush(
            self._at_endpoints, (time if time > self.now else self.now, next(self._order), action, arguments)
        )

    def at_a_switch(self, time: int, action: Callable[..., None], *arguments: Any) -> None:
        heappush(
            self._at_switches, (time if time > self.now else self.now, next(self._order), action, arguments)
        )

    def run_until(self, time: int) -> None:
        sides = self._at_switches, self._at_endpoints
        while (soonest := min((due[0][0] for due in sides if due), default=time + 1)) <= time:
            end = min(soonest + self._link_delay_ns, time)
            for due in sides:
                while due and due[0][0] <= end:
                    self.now, _, action, arguments = heappop(due)
                    action(*arguments)
        self.now = time
