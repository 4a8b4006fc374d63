"""The fabric's simulated clock, and the actions that are scheduled on it."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any


class EventQueue:
    def __init__(self) -> None:
        self.now = 0
        self._due: list[tuple[int, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()

    def at(self, time: int, action: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(
            self._due, (time if time > self.now else self.now, next(self._order), action, arguments)
        )

    def run_until(self, time: int) -> None:
        due = self._due
        while due and due[0][0] <= time:
            self.now, _, action, arguments = heapq.heappop(due)
            action(*arguments)
        self.now = time
