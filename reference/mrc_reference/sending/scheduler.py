"""Shares the ports among QPs, a packet at a time (§8.3)."""

from collections import deque
from enum import Enum, auto
from typing import Protocol


class Activity(Enum):
    """A QP's four states for the scheduler (MRC-8.3-2)."""

    IDLE = auto()  # It has no work.
    ACTIVE = auto()  # It has something to send, but a window or a limit holds it back.
    READY = auto()  # It may send now.
    PENDING = auto()  # It has sent everything, and waits for acknowledgements.


class Sender(Protocol):
    @property
    def activity(self) -> Activity: ...

    def send_one(self, now: int) -> bool:
        """Sends a packet. Returns False if none of its ports is free."""


class Scheduler:
    def __init__(self) -> None:
        self.ready: deque[Sender] = deque()
        self._listed: set[Sender] = set()

    def review(self, sender: Sender) -> None:
        """Call it after anything that may have made the QP ready."""
        if sender not in self._listed and sender.activity is Activity.READY:
            self._listed.add(sender)
            self.ready.append(sender)

    def remove(self, sender: Sender) -> None:
        if sender in self._listed:
            self._listed.remove(sender)
            self.ready.remove(sender)

    def run(self, now: int) -> None:
        """Gives the ready QPs a packet each in turn, until none can send."""
        blocked: list[Sender] = []
        while self.ready:
            sender = self.ready.popleft()
            if sender.activity is not Activity.READY:
                self._listed.remove(sender)
            elif sender.send_one(now):
                self.ready.append(sender)
            else:
                blocked.append(sender)
        self.ready.extend(blocked)
